"""What kiln needs to know of each array library. It imports none of them."""

from __future__ import annotations

import sys

from kiln._dtypes import DLPACK_TYPES
from kiln._errors import ArgumentError, ArgumentTypeError, NoMemoryOfItsOwn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

_CUDA, _CUDA_MANAGED = 2, 13  # of DLPack's device types
_LEGACY_STREAM = 1  # as `__dlpack__` spells it


class Place:
    """A stream's handle with its GPU, if that is known."""

    def __init__(self, gpu: int | None, handle: int) -> None:
        self.gpu = gpu
        self.handle = handle


class Library:
    """Any library with `__dlpack__`. It has no current stream, so its arrays use the default one."""

    allocate: Callable[[Any, int], Any] | None = None
    """Returns bytes of scratch memory on an array's GPU, which may be freed once their work is queued."""

    waits_for_stream = True
    """Whether `describe` orders the array's pending work before the stream that it is given."""

    def __init__(self, array_type: type) -> None:
        self.table: object = getattr(array_type, "__dlpack_c_exchange_api__", None)
        self.is_read_only = array_type.__module__.startswith("jax")
        self._versions: dict[str, object] = {"max_version": (1, 0)}

    def gpu_of(self, array: Any) -> int:
        """Returns the ordinal of the array's GPU, or raises if a kernel cannot use the array."""
        kind, ordinal = array.__dlpack_device__()
        if kind not in (_CUDA, _CUDA_MANAGED):
            raise ArgumentError(f"is on {getattr(array, 'device', 'the CPU')}, but must be on a CUDA GPU")
        return int(ordinal)

    def current_stream(self, gpu: int) -> int:
        return 0

    def mark_written(self, arrays: Sequence[Any]) -> None:
        """Tells the library that a kernel changes these arrays."""

    def describe(self, array: Any, stream: int | None) -> object:
        """Returns a DLPack capsule of an array that is ready in `stream`, by default the current one."""
        if stream is None:
            stream = self.current_stream(self.gpu_of(array))
        try:
            return array.__dlpack__(stream=stream or _LEGACY_STREAM, **self._versions)
        except Exception as error:
            self.gpu_of(array)
            if not (isinstance(error, TypeError) and self._versions):
                raise

        # The protocol has no other way to tell that a library is older than DLPack 1.
        self._versions = {}
        return self.describe(array, stream)

    def make(self, how: str, like: Any, shape: Sequence[int], dtype: str) -> Any:
        """Returns a new array on the GPU of `like`. `how` is "empty" or "zeros"."""
        if self.is_read_only or not hasattr(like, "__array_namespace__"):
            raise ArgumentTypeError(f"must be given, because kiln cannot make a {type(like).__name__}")
        namespace = like.__array_namespace__()
        return getattr(namespace, how)(tuple(shape), dtype=getattr(namespace, dtype), device=like.device)


class CuPy(Library):
    def current_stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)

    def make(self, how: str, like: Any, shape: Sequence[int], dtype: str) -> Any:
        with like.device:
            return getattr(sys.modules["cupy"], how)(shape, dtype)

    def allocate(self, like: Any, size: int) -> Any:
        return self.make("empty", like, (size,), "uint8")


def torch_gpu(tensor: Any) -> int:
    if not tensor.is_cuda:
        raise ArgumentError(f"is on {tensor.device}, but must be on a CUDA GPU")
    return int(tensor.get_device())


def torch_stream(gpu: int) -> int:
    # The public function makes an object, which takes as long as a launch.
    return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(gpu))


class Torch(Library):
    """PyTorch, whose `__dlpack__` is slow and refuses a tensor that requires a gradient."""

    waits_for_stream = False

    def __init__(self, array_type: Any) -> None:
        super().__init__(array_type)
        self._torch = torch = sys.modules["torch"]
        self._dtypes = {getattr(torch, name): it for name, it in DLPACK_TYPES.items() if hasattr(torch, name)}
        self._marks_lists = torch.__version__ >= "2.5"
        self._is_wrapper = array_type.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        if self._is_wrapper:
            self.table = None

    def gpu_of(self, array: Any) -> int:
        if self._is_wrapper:
            raise NoMemoryOfItsOwn(f"is a {type(array).__name__}, but must be a plain tensor")
        if array.is_neg() or array.is_conj():
            raise NoMemoryOfItsOwn(
                "is a negated or conjugated view. Call resolve_neg() or resolve_conj() first"
            )
        if array.is_meta:
            raise NoMemoryOfItsOwn("is on meta, but must be on a CUDA GPU")
        return torch_gpu(array)

    def current_stream(self, gpu: int) -> int:
        return torch_stream(gpu)

    def mark_written(self, arrays: Sequence[Any]) -> None:
        for it in [arrays] if self._marks_lists else arrays:
            self._torch.autograd.graph.increment_version(it)

    def describe(self, array: Any, stream: int | None) -> object:
        gpu = self.gpu_of(array)
        if array.layout is not self._torch.strided or array.is_nested:
            raise ArgumentTypeError("is sparse or nested, but must be a plain tensor")
        dtype = self._dtypes.get(array.dtype)
        if dtype is None:
            raise ArgumentTypeError(f"has the dtype {array.dtype}, which kiln does not know")
        if array._is_zerotensor():  # Autograd gives such a gradient no memory.
            array = self._torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        return array.data_ptr(), gpu, dtype, array.shape, array.stride(), array

    def make(self, how: str, like: Any, shape: Sequence[int], dtype: str) -> Any:
        return getattr(self._torch, how)(shape, dtype=getattr(self._torch, dtype), device=like.device)

    def allocate(self, like: Any, size: int) -> Any:
        # This is for the kernel alone, so neither a mode nor a subclass gets to see it.
        with self._torch._C.DisableTorchFunction():
            return self._torch.empty(size, dtype=self._torch.uint8, device=like.device)


_libraries: dict[type, Library | None] = {}


def library_of(array_type: type) -> Library | None:
    """Returns None for a type that is no array."""
    if array_type not in _libraries:
        homes = {f"{it.__module__}.{it.__name__}" for it in array_type.__mro__}
        kind = Torch if "torch.Tensor" in homes else CuPy if "cupy.ndarray" in homes else Library
        _libraries[array_type] = kind(array_type) if hasattr(array_type, "__dlpack__") else None
    return _libraries[array_type]


def place_of(stream: Any) -> tuple[int | None, int]:
    """Returns the GPU, if it is known, and the handle of a stream. None means the current one."""
    if stream is None:
        return _current_place()
    if isinstance(stream, Place):
        return stream.gpu, stream.handle
    if isinstance(stream, int) and not isinstance(stream, bool) and stream >= 0:
        return None, stream
    if hasattr(stream, "cuda_stream"):
        return stream.device_index, stream.cuda_stream
    if hasattr(stream, "__cuda_stream__"):
        return None, stream.__cuda_stream__()[1]
    if hasattr(stream, "ptr") and type(stream).__module__.startswith("cupy"):
        return None, stream.ptr
    raise ArgumentTypeError(f"stream is {stream!r}, but must be a stream of PyTorch or CuPy, or a handle")


def _current_place() -> tuple[int | None, int]:
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        gpu = torch.cuda.current_device()
        return gpu, torch_stream(gpu)
    cupy = sys.modules.get("cupy")
    if cupy is not None:
        return cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream().ptr
    return None, 0
