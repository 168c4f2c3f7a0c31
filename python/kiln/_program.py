"""Your own kernels."""

from __future__ import annotations

import os

from kiln import _native
from kiln._dtypes import device_type_of
from kiln._errors import ArgumentError, ArgumentTypeError
from kiln._runtime import RUNTIME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any, SupportsIndex

    from kiln._reports import KernelInfo

    Path = str | os.PathLike[str]
    Size = SupportsIndex | Sequence[SupportsIndex]


def spelling_of(value: object) -> str:
    """Returns a template argument as device code spells it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if hasattr(type(value), "__index__"):
        number = int(value)  # type: ignore[call-overload]
        return f"{number}ULL" if number >= 1 << 63 else str(number)

    device_type = device_type_of(value)
    if device_type is None:
        raise ArgumentTypeError(f"{value!r} is no template argument. Pass a dtype, an int, a bool or text")
    return device_type


def macros_of(defines: Mapping[str, object]) -> list[str]:
    """Returns "NAME=value" for each macro."""
    for name in defines:
        if "=" in name:
            raise ArgumentError(f"{name!r} is no name of a macro")
    return [f"{name}={_macro_value(value)}" for name, value in defines.items()]


def _macro_value(value: object) -> str:
    if value is None or isinstance(value, bool):
        return "0" if value is False else "1"
    is_real = hasattr(type(value), "__float__") and not hasattr(type(value), "__index__")
    return repr(float(value)) if is_real else spelling_of(value)  # type: ignore[arg-type]


def _pinned(path: Path) -> bytes:
    """A relative path starts from the working directory of now, not of the first launch."""
    name = os.fsencode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwdb(), name)


def _listed(name: str, items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"{name} is {items!r}, but must be a list")
    return list(items)


def _source_of(source: Path, name: str | None = None) -> tuple[bytes | str | None, str | None]:
    """Returns a path and a text, as the C interface takes them."""
    if isinstance(source, os.PathLike):
        return _pinned(source), None
    if not isinstance(source, str):
        raise ArgumentTypeError(f"a source is of type {type(source).__name__}, but must be text or a Path")
    if (
        source.endswith((".cu", ".cuh", ".cubin", ".ptx", ".fatbin", ".o", ".obj", ".a", ".lib"))
        and "\n" not in source
    ):
        raise ArgumentError(
            f"{source!r} would be compiled as text. For a file, pass pathlib.Path({source!r})"
        )
    return name, source


class _FilePath:
    def __init__(self, path: Path) -> None:
        self._path = os.fspath(path)

    def __fspath__(self) -> str:
        return self._path


class Program:
    """CUDA source with its options. Nothing is read or compiled until a kernel is used.

    Args:
        source: The text, or the `pathlib.Path` of a file. The file may be a cubin, PTX or a fatbin.
        name: What messages call the text.
        defines: Macros. A value may be text, a number, a bool or a dtype.
        include_dirs: Where `#include` looks.
        flags: Options as nvcc takes them, such as "--use_fast_math".
        headers: More headers, as a text for each name.
        link: More sources, which are compiled by themselves and linked, or the paths of binaries.
        together: Template instantiations to compile into one binary.
        lto: Whether to optimise across the linked sources.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        name: str | None = None,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[Path] = (),
        flags: Iterable[str] = (),
        headers: Mapping[str, str] | None = None,
        link: Iterable[Path] = (),
        together: Iterable[str] = (),
        lto: bool = True,
    ) -> None:
        path, text = _source_of(source, name)
        self._options: dict[str, Any] = {
            "path": path,
            "text": text,
            "defines": macros_of(defines or {}),
            "include_dirs": [_pinned(it) for it in _listed("include_dirs", include_dirs)],
            "flags": _listed("flags", flags),
            "headers": list((headers or {}).items()),
            "link": [_source_of(it) for it in _listed("link", link)],
            "together": _listed("together", together),
            "lto": 0 if lto else -1,
        }
        self._handle: object = None
        self._kernels: dict[str, Kernel] = {}

    @classmethod
    def file(cls, path: str | os.PathLike[str], **options: Any) -> Program:
        """Returns the program in a file. The options are those of `Program`."""
        return cls(_FilePath(path), **options)

    def kernel(self, name: str, *template_arguments: object) -> Kernel:
        """Returns a kernel, such as `kernel("image::blur")` or `kernel("reduce", x.dtype, 256)`.

        A template argument is a dtype of PyTorch or NumPy, an int, a bool, or any text.
        """
        if template_arguments:
            name = f"{name}<{', '.join(map(spelling_of, template_arguments))}>"
        return self._kernels.get(name) or self._kernels.setdefault(name, Kernel(self, name))

    def unload(self) -> None:
        """Unloads the binaries that only this program uses. No launch or graph may use them meanwhile."""
        _native.unload_program(program=self._native())

    def _native(self, runtime: object = RUNTIME) -> object:
        if runtime is not RUNTIME:
            return _native.make_program(runtime=runtime, **self._options)
        self._handle = self._handle or _native.make_program(runtime=runtime, **self._options)
        return self._handle

    def _with(self, defines: Mapping[str, object]) -> Program:
        """Returns this program with more macros. Of two with one name, the later counts."""
        if not defines:
            return self
        variant = object.__new__(Program)
        vars(variant).update(self.__getstate__())
        variant._options = self._options | {"defines": self._options["defines"] + macros_of(defines)}
        return variant

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_handle": None, "_kernels": {}}


class Kernel:
    """A kernel of a `Program`. Its first use on a GPU compiles it or finds it in the cache, and loads it."""

    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.name = name
        self._handle: object = None

    def launch(
        self,
        *arguments: object,
        grid: Size,
        block: Size,
        shared_bytes: int = 0,
        stream: object = None,
        cluster: Size | None = None,
        cooperative: bool = False,
        early_start: bool = False,
    ) -> None:
        """Checks the arguments against the kernel's parameters, and queues the kernel.

        Args:
            arguments: For a pointer, a contiguous array of PyTorch, CuPy or any library with DLPack, or None.
                For a number, one of Python or NumPy that fits. For a struct, its bytes.
            grid: Blocks, as one to three sizes.
            block: Threads, as one to three sizes.
            shared_bytes: Dynamic shared memory.
            stream: By default the current stream of the first array's library, on that array's GPU.
            cluster: Blocks per cluster, from sm_90 on.
            cooperative: Whether all blocks must run at once.
            early_start: Whether this is a programmatic dependent launch.
        """
        self._native()
        vars(self)["launch"](
            *arguments,
            grid=grid,
            block=block,
            shared_bytes=shared_bytes,
            stream=stream,
            cluster=cluster,
            cooperative=cooperative,
            early_start=early_start,
        )

    def load(self, stream: object = None) -> KernelInfo:
        """Does now all that the first launch in `stream` would do, and describes the kernel."""
        from kiln._reports import KernelInfo

        return KernelInfo(*_native.load_kernel(kernel=self._native(), stream=stream))

    def read(self, variable: str, stream: object = None) -> bytes:
        """Waits for `stream`, and returns a `__device__` or `__constant__` variable of the binary."""
        return _native.read_variable(kernel=self._native(), name=variable, stream=stream)

    def write(self, variable: str, data: Any, stream: object = None) -> None:
        """Sets such a variable to bytes of its size, such as those of a NumPy array, and waits for that."""
        content = memoryview(data).tobytes()
        _native.write_variable(kernel=self._native(), name=variable, data=content, stream=stream)

    def _native(self) -> object:
        if self._handle is None:
            handle, launch = _native.make_kernel(program=self.program._native(), name=self.name)

            # From now on, a launch runs no Python code.
            vars(self)["launch"] = launch
            self._handle = handle
        return self._handle

    def __reduce__(self) -> tuple[object, ...]:
        return Kernel, (self.program, self.name)

    def __repr__(self) -> str:
        return f"<kiln.Kernel {self.name}>"
