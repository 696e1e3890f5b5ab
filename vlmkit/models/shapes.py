"""The sizes of a vision tower and a decoder, with transformers' names and defaults."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator


class VisionShape(BaseModel):
    model_config = ConfigDict(frozen=True)

    hidden_size: int = 1152
    num_hidden_layers: int = 12
    num_attention_heads: int = 16
    image_size: int = 224
    patch_size: int = 32
    layer_norm_eps: float = 1e-6
    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"

    @property
    def side(self) -> int:
        """Patches along one side of a tile."""
        return self.image_size // self.patch_size


class DecoderShape(BaseModel):
    """Llama, which Granite extends with four multipliers."""

    model_config = ConfigDict(frozen=True)

    model_type: Literal["llama", "granite", "granite_docling_text"] = "llama"
    hidden_size: int
    num_hidden_layers: int
    num_mtp_layers: int = 0
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000
    rope_type: Literal["default", "llama3"] = "default"
    rope_parameters: dict[str, Any]
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    attention_multiplier: float
    embedding_multiplier: float = 1.0
    residual_multiplier: float = 1.0
    logits_scaling: float = 1.0

    @model_validator(mode="before")
    @classmethod
    def _derive(cls, config: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in config.items() if value is not None}
        given = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32} | given
        heads = given["num_attention_heads"]
        head_dim = given.get("head_dim", given["hidden_size"] // heads)
        rope = given.get("rope_parameters") or given.get("rope_scaling") or {}
        derived = {
            "num_key_value_heads": heads,
            "head_dim": head_dim,
            "attention_multiplier": head_dim**-0.5,
            "rope_type": rope.get("type", "default"),
        }
        return derived | given | dict(rope) | {"rope_parameters": rope}
