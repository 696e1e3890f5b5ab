"""The recipe for SigLIP, the vision tower that both families use."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vlmkit.models.shapes import VisionShape
from vlmkit.models.weights import Floats

if TYPE_CHECKING:
    from vlmkit.models.graph import Graph, Value

TOWER = "model.vision_model"


def build_tower(
    graph: "Graph", shape: VisionShape, image_settings: dict[str, Any]
) -> tuple["Value", list["Value"]]:
    """From the input `tiles` to the final state and each layer's, with one row a patch."""
    names = [f"{TOWER}.encoder.layers.{index}" for index in range(shape.num_hidden_layers)]
    norms = [*(f"{layer}.layer_norm1" for layer in names), f"{TOWER}.post_layernorm"]
    epsilon, layers = shape.layer_norm_eps, []
    x = _embed(graph, shape, image_settings)
    normed = graph.layer_norm(x, norms[0], epsilon)
    for layer, next_norm in zip(names, norms[1:], strict=True):
        update, bias = _attend(graph, normed, f"{layer}.self_attn", shape)
        x, normed = graph.add_and_norm(x, update, f"{layer}.layer_norm2", epsilon, bias)
        update, bias = _feed_forward(graph, normed, f"{layer}.mlp")
        x, normed = graph.add_and_norm(x, update, next_norm, epsilon, bias)
        layers.append(x)
    return normed, layers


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


def _attend(graph: "Graph", x: "Value", name: str, shape: VisionShape) -> tuple["Value", Floats]:
    """An update to the stream, and the bias that is still to be added to it."""
    weights, biases = zip(*(graph.weights.layer(f"{name}.{p}_proj") for p in "qkv"), strict=True)
    query, key, value = graph.linears(x, weights)
    # The keys' bias cancels in the softmax, and the values' passes through it unchanged.
    parts = graph.op("Add", query, biases[0]), key, value
    x = graph.attention(parts, shape.side**2, shape.num_attention_heads, shape.hidden_size)
    weight, bias = graph.weights.layer(f"{name}.out_proj")
    return graph.linear(x, weight), bias + weight @ biases[2]


def _feed_forward(graph: "Graph", x: "Value", name: str) -> tuple["Value", Floats]:
    weight, bias = graph.weights.layer(f"{name}.fc1")
    x = graph.op("com.microsoft.FastGelu", graph.linear(x, weight, dtype=graph.narrow), bias)
    weight, bias = graph.weights.layer(f"{name}.fc2")
    return graph.linear(x, weight), bias
