"""Warming the cache, and preloading kernels."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kiln import _native
from kiln._arrays import place_of
from kiln._errors import ArgumentError
from kiln._program import Program
from kiln._progress import ProgressLine
from kiln._runtime import RUNTIME, native_path, new_runtime

_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.05


class WarmReport(NamedTuple):
    """Counts the binaries that were compiled, that were cached already, and that `check_only` missed.

    Of the cached ones, `fetched` came from the remote cache. `pushed` went to it.
    """

    compiled: int
    cached: int
    missing: int
    fetched: int = 0
    pushed: int = 0


def warm(
    what: Program | str | os.PathLike[str] | None = None,
    kernels: Iterable[str] | None = None,
    *,
    arch: str | None = None,
    driver: str | None = None,
    check_only: bool = False,
    ptx: bool = False,
    push: bool = False,
    remote: bool = False,
    progress: Callable[[int, int], object] | bool = True,
) -> WarmReport:
    """Fills the cache. If a binary fails, the others go on, and the first failure is then raised.

    Args:
        what: A program, the path of a manifest, or None for the common shapes of every operation.
        kernels: The names of a program's kernels. By default, all that are not templates.
        arch: Such as "8.0;9.0", which needs no GPU. By default this machine's.
        driver: The version of the driver that will load the binaries, if that is to be checked.
        check_only: Whether to compile nothing, and only count what is missing.
        ptx: Whether to make PTX instead of cubins.
        push: Whether to also sign each binary and upload it to the remote cache.
        remote: Whether `check_only` looks only on the remote cache's server.
        progress: A function that gets the binaries done and their total, several times a second. True shows
            them on standard error after the first second.
    """
    if kernels is not None and not isinstance(what, Program):
        raise ArgumentError("kernels can be named only for a program")

    # A Ctrl-C shuts this runtime down, which ends its compiles and no others.
    runtime = new_runtime(record="")
    with contextlib.closing(ProgressLine()) as line:
        counts = _native.warm(
            runtime=runtime,
            program=what._native(runtime) if isinstance(what, Program) else None,
            manifest=None if isinstance(what, Program) else native_path(what),
            kernels=kernels,
            arch=arch,
            driver=driver,
            check_only=bool(check_only),
            ptx=bool(ptx),
            push=bool(push),
            remote=bool(remote),
            on_progress=progress if callable(progress) else line if progress else lambda *_: None,
        )
    return WarmReport(*counts)


class Preload:
    """Kernels that are being loaded in the background. `kiln.preload` starts that."""

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def wait(self, timeout: float | None = None) -> bool:
        """Waits at most `timeout` seconds, and says whether all is done. It then raises the first failure."""
        end = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            seconds = min(max(end - time.monotonic(), 0), _SECONDS_BETWEEN_SIGNAL_CHECKS)
            _, _, is_finished = _native.wait_for_preload(preload=self._handle, seconds=seconds)
            if is_finished or seconds == 0:
                return is_finished

    def progress(self) -> tuple[int, int]:
        """Returns the binaries done and their total, which is 0 at first. It raises as `wait` does."""
        return _native.wait_for_preload(preload=self._handle, seconds=0)[:2]

    def cancel(self) -> None:
        """Leaves out all that has not been started, which counts as a failure. It does not wait."""
        _native.cancel_preload(preload=self._handle)


def preload(manifest: str | os.PathLike[str], devices: Iterable[int] | None = None) -> Preload:
    """Starts to load the kernels of a manifest on these GPUs, by default the current one."""
    if devices is None:
        gpu, _ = place_of(None)
        devices = [gpu or 0]
    return Preload(_native.start_preload(runtime=RUNTIME, manifest=native_path(manifest), devices=devices))
