"""Cap the GPU memory that torch can allocate. Before 1.8 torch has no cap, so the rest of each card is taken."""

import ctypes
from typing import Any

_OUT_OF_MEMORY = 2
_PAGE = 2 * 2**20


def cap_gpu_memory(torch: Any, cap: int) -> None:
    """It applies when torch starts CUDA, so a script that never does is not disturbed."""
    cuda = torch.cuda

    def apply() -> None:
        for index in range(cuda.device_count()):
            if hasattr(cuda, "set_per_process_memory_fraction"):
                share = min(1.0, cap / cuda.get_device_properties(index).total_memory)
                cuda.set_per_process_memory_fraction(share, index)
            else:
                hold_all_but(cap, index)

    cuda._lazy_call(apply)


def hold_all_but(cap: int, index: int) -> None:
    """Leave `cap` bytes free on a card until this process ends. torch's own counters do not see what is held."""
    driver = ctypes.CDLL("libcuda.so.1")

    def check(status: int) -> None:
        if status:
            raise RuntimeError("limits.gpu_memory cannot be applied: CUDA driver error {}".format(status))

    device, context = ctypes.c_int(), ctypes.c_void_p()
    free, total, address = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_uint64()
    check(driver.cuInit(0))
    check(driver.cuDeviceGet(ctypes.byref(device), index))
    check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    check(driver.cuCtxPushCurrent_v2(context))
    try:
        # In halves, since another process of the trial may be doing the same, and the card may be fragmented.
        largest = 2**62
        while largest >= _PAGE:
            check(driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)))
            excess = free.value - cap
            if excess < _PAGE:
                return
            size = min(largest, max(excess // 2 // _PAGE, 1) * _PAGE)
            status = driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
            if status == _OUT_OF_MEMORY:
                largest = size // 2
            else:
                check(status)
        check(_OUT_OF_MEMORY)
    finally:
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))
