"""A program that puts a known load on the first visible NVIDIA card. It needs the driver, and no toolkit.

It takes some memory and prints the card's uuid. Then for each number on its input it keeps a kernel running
for that many seconds, and prints the seconds that this really took.
"""

import ctypes
import sys
import time
import uuid
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

HELD_BYTES = 256 << 20
KERNEL_NANOSECONDS = 100_000_000  # short, as a GPU with a display ends long kernels

SPIN = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 nanoseconds)
{
    .reg .pred early;
    .reg .u64 now, until;
    ld.param.u64 until, [nanoseconds];
    mov.u64 now, %globaltimer;
    add.u64 until, until, now;
AGAIN:
    mov.u64 now, %globaltimer;
    setp.lt.u64 early, now, until;
    @early bra AGAIN;
    ret;
}
"""


def main() -> None:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("libcuda.so.1 cannot be loaded")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, name)(*arguments):
            sys.exit(f"{name} failed with CUDA error {status}")

    device, context, module, kernel, memory = c_int(), c_void_p(), c_void_p(), c_void_p(), c_uint64()
    identity = ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGet", byref(device), 0)
    call("cuDeviceGetUuid", identity, device)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", byref(module), SPIN)
    call("cuModuleGetFunction", byref(kernel), module, b"spin")
    call("cuMemAlloc_v2", byref(memory), c_size_t(HELD_BYTES))
    call("cuMemsetD8_v2", memory, 1, c_size_t(HELD_BYTES))
    call("cuCtxSynchronize")
    print(f"GPU-{uuid.UUID(bytes=identity.raw)}", flush=True)

    length = c_uint64(KERNEL_NANOSECONDS)
    parameters = (c_void_p * 1)(ctypes.addressof(length))
    one_thread = (1, 1, 1, 1, 1, 1)
    for line in sys.stdin:
        start = time.monotonic()
        for _ in range(round(float(line) * 1e9 / KERNEL_NANOSECONDS)):  # queued, so with no pause between
            call("cuLaunchKernel", kernel, *one_thread, 0, None, parameters, None)
        call("cuCtxSynchronize")
        print(time.monotonic() - start, flush=True)


if __name__ == "__main__":
    main()
