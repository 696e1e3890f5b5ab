"""The recipe for SigLIP, the vision tower that both families use."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vlmkit.models.shapes import VisionShape

if TYPE_CHECKING:
    from vlmkit.models.graph import Graph, Value

TOWER = "model.vision_model"


def build_tower(
    graph: "Graph", shape: VisionShape, image_settings: dict[str, Any]
) -> tuple["Value", list["Value"]]:
    """From the input `tiles` to the final state and each layer's, with one row a patch."""
    x = _embed(graph, shape, image_settings)
    layers = []
    for index in range(shape.num_hidden_layers):
        layer = f"{TOWER}.encoder.layers.{index}"
        normed = graph.layer_norm(x, f"{layer}.layer_norm1", shape.layer_norm_eps)
        x = graph.op("Add", x, _attend(graph, normed, f"{layer}.self_attn", shape))
        normed = graph.layer_norm(x, f"{layer}.layer_norm2", shape.layer_norm_eps)
        x = graph.op("Add", x, _feed_forward(graph, normed, f"{layer}.mlp"))
        layers.append(x)
    return graph.layer_norm(x, f"{TOWER}.post_layernorm", shape.layer_norm_eps), layers


def merge_patches(graph: "Graph", x: "Value", shape: VisionShape, factor: int) -> "Value":
    """Join each square of `factor` by `factor` patches into one row."""
    return _squares(graph, x, shape.side, factor, shape.hidden_size)


def _squares(graph: "Graph", x: "Value", side: int, factor: int, channels: int) -> "Value":
    strips = graph.reshape(x, -1, factor, side // factor, factor * channels)
    squares = graph.op("Transpose", strips, perm=[0, 2, 1, 3])
    return graph.reshape(squares, -1, factor * factor * channels)


def _embed(graph: "Graph", shape: VisionShape, image_settings: dict[str, Any]) -> "Value":
    side, patch = shape.image_size, shape.patch_size
    tiles = graph.input("tiles", "uint8", ["tiles", side, side, 3])
    x = _squares(graph, graph.cast(tiles, "float32"), side, patch, 3)
    mean, std = (np.tile(image_settings[key], patch**2) for key in ("image_mean", "image_std"))
    x = graph.op("Div", graph.op("Sub", x, 255.0 * mean), 255.0 * std)

    kernel, bias = graph.weights.layer(f"{TOWER}.embeddings.patch_embedding")
    x = graph.linear(x, kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1), exact=True)
    positions = graph.weights[f"{TOWER}.embeddings.position_embedding.weight"]
    return graph.add_per_tile(x, positions + bias)


def _attend(graph: "Graph", x: "Value", name: str, shape: VisionShape) -> "Value":
    width = shape.hidden_size
    weights, biases = zip(*(graph.weights.layer(f"{name}.{p}_proj") for p in "qkv"), strict=True)
    packed = graph.linear(x, np.vstack(weights), np.hstack(biases), dtype=graph.narrow)
    parts = graph.split(graph.reshape(packed, -1, shape.side**2, 3 * width), [width] * 3)
    # Without a mask, this operator takes its flash path.
    x = graph.op("com.microsoft.MultiHeadAttention", *parts, num_heads=shape.num_attention_heads)
    return graph.linear(graph.reshape(x, -1, width), *graph.weights.layer(f"{name}.out_proj"))


def _feed_forward(graph: "Graph", x: "Value", name: str) -> "Value":
    weight, bias = graph.weights.layer(f"{name}.fc1")
    x = graph.op("com.microsoft.FastGelu", graph.linear(x, weight, dtype=graph.narrow), bias)
    return graph.linear(x, *graph.weights.layer(f"{name}.fc2"))
