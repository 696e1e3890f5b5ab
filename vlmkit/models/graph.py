"""The graph builder. Recipes say what to compute; the precision decides how."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from vlmkit.models.quantize import hadamard, quantize
from vlmkit.models.weights import Floats, Weights
from vlmkit.preset import Precision

MICROSOFT = "com.microsoft"
OPSETS = {"": 23, MICROSOFT: 1}
ROTATION_BLOCK = 32
PAGE = 4096
"""Weights start on a memory page, so that ONNX Runtime can map them."""


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str


Operand = Value | ArrayLike | None
Shape = Sequence[int | str]


def _element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """One ONNX graph, whose weights go straight into the file `data`."""

    def __init__(self, weights: Weights, precision: Precision, data: BinaryIO) -> None:
        self.weights = weights
        self.precision = precision
        self.narrow: str = "float32" if precision == "int8" else precision
        """The type of attention, its cache and most products."""
        self.stream: str = "bfloat16" if precision == "bfloat16" else "float32"
        """The type of residual streams, which overflow float16."""
        self._data = data
        self._graph = onnx.GraphProto(name=Path(data.name).stem)
        self._numbers = count()

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=11)

    def input(self, name: str, dtype: str, shape: Shape) -> Value:
        self._graph.input.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return Value(name, dtype)

    def output(self, name: str, value: Value, dtype: str, shape: Shape) -> None:
        made = self.cast(value, dtype).name
        # Renaming in place of an Identity node lets a cache be updated without a copy.
        for node in self._graph.node:
            for names in (node.input, node.output):
                if made in names:
                    names[:] = [name if other == made else other for other in names]
        self._graph.output.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))

    def constant(self, values: ArrayLike, dtype: str | None = None) -> Value:
        array: NDArray[Any] = np.asarray(values, dtype, order="C")
        name = f"constant_{next(self._numbers)}"
        if array.nbytes < PAGE:
            tensor = numpy_helper.from_array(array, name)
        else:
            offset = self._data.seek(math.ceil(self._data.tell() / PAGE) * PAGE)
            self._data.write(array.view(np.uint8).data)
            tensor = onnx.TensorProto(
                name=name,
                dims=array.shape,
                data_type=_element_type(array.dtype.name),
                data_location=onnx.TensorProto.EXTERNAL,
            )
            place = {"location": Path(self._data.name).name, "offset": offset}
            for key, value in (place | {"length": array.nbytes}).items():
                tensor.external_data.add(key=key, value=str(value))
        self._graph.initializer.append(tensor)
        return Value(name, array.dtype.name)

    def ops(
        self,
        kind: str,
        first: Value,
        *others: Operand,
        outputs: Sequence[str | None],
        **attributes: Any,
    ) -> list[Value]:
        """Add a node with outputs of these types. Float constants take the first input's type."""

        def name(operand: Operand) -> str:
            if operand is None or isinstance(operand, Value):
                return operand.name if operand else ""
            is_float = np.asarray(operand).dtype.kind == "f"
            return self.constant(operand, first.dtype if is_float else None).name

        domain, _, kind = kind.rpartition(".")
        results = [Value(f"{kind}_{next(self._numbers)}", t) if t else None for t in outputs]
        inputs, names = [first.name, *map(name, others)], [*map(name, results)]
        self._graph.node.append(
            helper.make_node(kind, inputs, names, names[0], domain=domain, **attributes)
        )
        made = list(filter(None, results))
        self._graph.value_info.extend(
            helper.make_tensor_value_info(value.name, _element_type(value.dtype), None)
            for value in made
        )
        return made

    def op(
        self, kind: str, first: Value, *others: Operand, dtype: str = "", **attributes: Any
    ) -> Value:
        return self.ops(kind, first, *others, outputs=[dtype or first.dtype], **attributes)[0]

    def cast(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else self.op("Cast", x, dtype=dtype, to=_element_type(dtype))

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.op("Reshape", x, shape)

    def split(self, x: Value, widths: Sequence[int]) -> list[Value]:
        if len(widths) == 1:
            return [x]
        return self.ops("Split", x, widths, outputs=[x.dtype] * len(widths), axis=-1)

    def add_per_tile(self, x: Value, table: Floats) -> Value:
        """Add the same rows to each run of `len(table)` rows."""
        added = self.op("Add", self.reshape(x, -1, *table.shape), table)
        return self.reshape(added, -1, table.shape[1])

    def layer_norm(self, x: Value, name: str, epsilon: float = 1e-5) -> Value:
        return self.op("LayerNormalization", x, *self.weights.layer(name), epsilon=epsilon)

    def add_and_norm(
        self, x: Value, update: Value, name: str, epsilon: float, bias: Floats | None = None
    ) -> tuple[Value, Value]:
        """The stream after an update, and its norm: RMS, unless the norm has a bias of its own."""
        is_rms = f"{name}.bias" not in self.weights
        factors = [self.weights[f"{name}.weight"]] if is_rms else self.weights.layer(name)
        if self.precision == "bfloat16":  # fused, which on a CPU is ten times slower
            kind = "SkipSimplifiedLayerNormalization" if is_rms else "SkipLayerNormalization"
            outputs = [x.dtype, None, None, x.dtype]
            normed, x = self.ops(
                f"{MICROSOFT}.{kind}", update, x, *factors, bias, outputs=outputs, epsilon=epsilon
            )
            return x, normed
        x = self.op("Add", x, update if bias is None else self.op("Add", update, bias))
        kind = "RMSNormalization" if is_rms else "LayerNormalization"
        return x, self.op(kind, x, *factors, epsilon=epsilon)

    def attention(self, query: Value, key: Value, value: Value, heads: int) -> Value:
        """Unmasked, over (batch, token, channel)."""
        # MultiHeadAttention is as fast on a CPU, but has no flash path for bfloat16.
        return self.op("Attention", query, key, value, q_num_heads=heads, kv_num_heads=heads)

    def swiglu(self, x: Value, width: int) -> Value:
        """Gate the second half of each row by the first."""
        if self.precision == "bfloat16":  # the fused operator has no CPU kernel
            return self.op(f"{MICROSOFT}.SwiGLU", x)
        gates, values = self.split(x, [width] * 2)
        return self.op("Mul", self.op(f"{MICROSOFT}.QuickGelu", gates, alpha=1.0), values)

    def linears(self, x: Value, weights: Sequence[Floats]) -> list[Value]:
        """Several products of one input, in attention's type."""
        if self.precision == "int8":  # as one product, the input is rounded only once
            return self.split(self.linear(x, np.vstack(weights)), [len(w) for w in weights])
        x = self.cast(x, self.narrow)
        return [self.linear(x, weight, dtype=self.narrow) for weight in weights]

    def linear(
        self,
        x: Value,
        weight: Floats,
        bias: Floats | None = None,
        *,
        exact: bool = False,
        wide: bool = False,
        dtype: str = "",
    ) -> Value:
        """Multiply rows by an (output, input) matrix, giving `dtype` or the stream's type.

        `exact` keeps a sensitive product out of int8, and `wide` a large one out of float16.
        """
        if self.precision == "int8" and not exact:
            y = self._int8_product(x, weight)
        else:
            y = self.op("MatMul", self.cast(x, self.stream if wide else self.narrow), weight.T)
        y = y if bias is None else self.op("Add", y, bias)
        return self.cast(y, dtype or self.stream)

    def _int8_product(self, x: Value, weight: Floats) -> Value:
        width = weight.shape[1]
        block = math.gcd(width, ROTATION_BLOCK)
        rotation = hadamard(block)
        x = self.reshape(self.op("MatMul", self.reshape(x, -1, block), rotation), -1, width)
        integers, scales = quantize((weight.reshape(-1, block) @ rotation).reshape(-1, width))

        # A scale for each row makes a token's result independent of its batch mates.
        peak = self.op("Max", self.op("ReduceMax", self.op("Abs", x), [1]), 1e-30)
        step, zero = self.constant(1 / 127, "float32"), self.constant(128, "uint8")
        rounded = self.op("QuantizeLinear", self.op("Div", x, peak), step, zero, dtype="uint8")
        product = self.op(
            f"{MICROSOFT}.MatMulIntegerToFloat",
            *(rounded, integers.T, step, self.constant(scales), zero),
            dtype="float32",
        )
        return self.op("Mul", product, peak)
