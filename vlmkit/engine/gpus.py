"""What the NVIDIA driver says of this machine's GPUs."""

import ctypes
import sys
from dataclasses import dataclass

CUDA_NEEDED = 13
OLDEST_CAPABILITY = (7, 5)
# From cuda.h.
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    memory: int
    capability: tuple[int, int]
    driver_cuda: tuple[int, int]
    """The newest CUDA that the driver supports."""

    @property
    def has_bfloat16(self) -> bool:
        return self.capability >= (8, 0)


def find_gpus() -> list[Gpu]:
    """The GPUs that this process may use, numbered as CUDA numbers them."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_uint64()
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    if driver.cuInit(0) != 0:
        return []
    major, minor = divmod(ask("cuDriverGetVersion") // 10, 100)
    gpus = []
    for index in range(ask("cuDeviceGetCount")):
        handle = ask("cuDeviceGet", index)
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), handle)
        capability = (
            ask("cuDeviceGetAttribute", CAPABILITY_MAJOR, handle),
            ask("cuDeviceGetAttribute", CAPABILITY_MINOR, handle),
        )
        memory = ask("cuDeviceTotalMem_v2", handle)
        gpus.append(Gpu(index, name.value.decode(), memory, capability, (major, minor)))
    return gpus
