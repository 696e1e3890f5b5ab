"""Write the CUDA provider's kernel list, which the tests check graphs against without a GPU.

Run it on a machine with one, after a change of ONNX Runtime's version:

    python scripts/record_kernels.py tests/models/cuda_kernels.json
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import onnxruntime
from onnxruntime.capi._pybind_state import get_all_opkernel_def

from vlmkit.models.graph import OPSETS

onnxruntime.preload_dlls()
kernels = defaultdict(list)
for kernel in get_all_opkernel_def():
    first, last = kernel.version_range
    if kernel.provider == "CUDAExecutionProvider" and first <= OPSETS.get(kernel.domain, 0) <= last:
        types = {
            slot: " ".join(sorted(name[7:-1] for name in names if name.startswith("tensor(")))
            for slot, names in sorted(kernel.type_constraints.items())
        }
        kernels[f"{kernel.domain}.{kernel.op_name}"].append({"since": first} | types)
lines = (
    f"{json.dumps(name)}: {json.dumps(sorted(found, key=str))}"
    for name, found in sorted(kernels.items())
)
Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
