"""What the runtime tells of GPUs, kernels and itself."""

from typing import NamedTuple

from kiln import _native
from kiln._runtime import RUNTIME


class Device(NamedTuple):
    """A GPU."""

    name: str
    capability: tuple[int, int]
    multiprocessors: int
    memory_bytes: int


class KernelInfo(NamedTuple):
    """A loaded kernel. `function` is the driver's CUfunction. `max_threads` is 0 without launch bounds."""

    parameters: list[str]
    max_threads: int
    registers: int
    shared_bytes: int
    stack_bytes: int
    function: int


class Counters(NamedTuple):
    """How the requests of launches and preloads for binaries were served."""

    memory_hits: int
    disk_hits: int
    compiles: int
    compile_seconds: float
    remote_hits: int
    remote_misses: int
    remote_rejections: int
    remote_faults: int


def devices() -> list[Device]:
    """Returns the GPUs that the driver shows."""
    return [Device(*it) for it in _native.list_devices(runtime=RUNTIME)]


def counters() -> Counters:
    """Returns the counts so far."""
    return Counters(*_native.read_counters(runtime=RUNTIME))
