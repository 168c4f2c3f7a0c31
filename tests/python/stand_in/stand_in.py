"""The stand-in driver with two GPUs, and arrays that claim to be on them. NVRTC is the real one."""

import ctypes
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy

BUILD = Path(os.environ.get("KILN_TEST_BUILD", Path(__file__).parents[3] / "build"))
CUDA = 2  # of DLPack's device types

os.environ.update(
    STAND_IN_GPUS="90,80", STAND_IN_HOST_MEMORY="1", KILN_CACHE_DIR=str(BUILD / "python" / "cache")
)
if (BUILD / "wheels" / "cuda").exists():
    os.environ["CUDA_HOME"] = str(BUILD / "wheels" / "cuda")
driver = ctypes.CDLL(str(BUILD / "stand_in" / "libcuda.so.1"))  # The loader then gives this one to kiln.

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_capsule_for = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_TENSOR_BYTES, _VERSIONED_HEADER_BYTES, _DEVICE_OFFSET = 48, 32, 8


class Array:
    """Exports a NumPy array as one on a GPU, through DLPack 1."""

    def __init__(self, values, dtype="float32", device=0):
        self.values = numpy.asarray(values, dtype)
        self.device = device
        self.address = self.values.ctypes.data
        self.streams = []

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.values.__dlpack__(max_version=max_version)
        name, header = (b"dltensor_versioned", _VERSIONED_HEADER_BYTES) if max_version else (b"dltensor", 0)
        self.tensor = _pointer_in(capsule, name) + header
        (ctypes.c_int32 * 2).from_address(self.tensor + _DEVICE_OFFSET)[:] = self.__dlpack_device__()
        return capsule

    def __array_namespace__(self):
        return Array

    float32, int32 = "float32", "int32"

    @staticmethod
    def empty(shape, dtype, device):
        return Array(numpy.full(shape, 7), dtype, device)

    @staticmethod
    def zeros(shape, dtype, device):
        return Array(numpy.zeros(shape), dtype, device)


class OlderArray(Array):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def _view(array, tensor):
    array.capsule = Array.__dlpack__(array)
    ctypes.memmove(tensor, array.tensor, _TENSOR_BYTES)
    return 0


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
def _current_stream(kind, device, stream):
    stream[0] = TableArray.current_stream
    return 0


_TABLE_NAME = b"dlpack_exchange_api"
_table = (ctypes.c_void_p * 7)(
    1, 0, 0, 0, 0, *(ctypes.cast(it, ctypes.c_void_p) for it in (_view, _current_stream))
)


class TableArray(Array):
    """Exports itself through DLPack's table of C functions, as PyTorch does from 2.10 on."""

    __dlpack_c_exchange_api__ = _capsule_for(ctypes.addressof(_table), _TABLE_NAME, None)
    current_stream = 0

    def __dlpack__(self, **_):
        raise AssertionError("the table was not used")


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_size_t),
    )


class Launch(NamedTuple):
    grid: tuple
    block: tuple
    shared_bytes: int
    stream: int
    gpu: int
    arguments: list


_launches = []
_argument_sizes = []


@ctypes.CFUNCTYPE(None, ctypes.POINTER(_Config), ctypes.POINTER(ctypes.c_void_p), ctypes.c_int)
def _on_launch(config, arguments, gpu):
    it = config.contents
    values = [ctypes.string_at(arguments[i], size) for i, size in enumerate(_argument_sizes)]
    _launches.append(Launch(tuple(it.grid), tuple(it.block), it.shared_bytes, it.stream, gpu, values))


def launches_of(action, *argument_sizes):
    """Returns the launches that reach the driver, each with the bytes of its first arguments."""
    _launches.clear()
    _argument_sizes[:] = argument_sizes
    driver.stand_in_watch(_on_launch)
    try:
        action()
    finally:
        _argument_sizes.clear()
    return list(_launches)


def new_stream(gpu):
    context, stream = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu) == 0
    assert driver.cuCtxPushCurrent_v2(context) == driver.cuStreamCreate(ctypes.byref(stream), 0) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return stream.value


def start(script, **environment):
    """Starts another Python, which finds the stand-in only if it looks for a driver."""
    environment = {"LD_LIBRARY_PATH": BUILD / "stand_in", **environment}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def run(script, **environment):
    """Returns what another Python prints, which must succeed."""
    with start(script, **environment) as process:
        output = process.communicate(timeout=120)[0]
    assert process.returncode == 0, output
    return output
