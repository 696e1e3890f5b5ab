"""The one file that holds the weights of all of an export's graphs."""

import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

PAGE = 4096
"""Weights start on a memory page, so that ONNX Runtime can map them."""


class TensorFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[str, int] = {}

    def add(self, array: NDArray[Any], name: str, key: str = "") -> onnx.TensorProto:
        """An initializer for this array. Arrays with the same key are written once."""
        if array.nbytes < PAGE:
            return numpy_helper.from_array(array, name)
        if (offset := self._offsets.get(key)) is None:
            offset = self._file.seek(math.ceil(self._file.tell() / PAGE) * PAGE)
            self._file.write(array.view(np.uint8).data)
            if key:
                self._offsets[key] = offset
        tensor = onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        place = {"location": Path(self._file.name).name, "offset": offset, "length": array.nbytes}
        for field, value in place.items():
            tensor.external_data.add(key=field, value=str(value))
        return tensor
