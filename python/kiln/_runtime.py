"""The process's one runtime, and its options."""

from __future__ import annotations

import _thread
import atexit
import os

from kiln import _messages, _native
from kiln._errors import ArgumentError, Error
from kiln._install import TOOL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Literal

    Path = str | os.PathLike[str]

_OFF, _ON = -1, 1  # of `kiln_switch`
_ON_MISS = ("compile", "warn", "error")

_options: dict[str, object] = {}

this_thread = _thread._local()
"""A thread may set `cancellation` here to a `threading.Event` that ends its waits for compiles."""


def native_path(path: Path | None) -> bytes | None:
    return None if path is None else os.fsencode(path)


def _amount(value: int | None) -> int | None:
    """The C interface takes 0 for the default, and has another value for none."""
    if value is not None and value < 0:
        raise ArgumentError(f"a size is {value}, but must not be negative")
    return _OFF if value == 0 else value


def configure(
    *,
    cache_dir: Path | None = None,
    cache_max_size: int | None = None,
    prebuilt: Sequence[Path] | Path | None = None,
    on_miss: Literal["compile", "warn", "error"] | None = None,
    record: Path | None = None,
    nvrtc: Path | None = None,
    cublaslt: Path | None = None,
    nccl: Path | None = None,
    check: bool | None = None,
    compile_jobs: int | None = None,
    compile_time_limit: float | None = None,
    compile_memory_limit: int | None = None,
    lock_wait: float | None = None,
    remote: str | None = None,
    remote_keys: Sequence[str] | Path | None = None,
    remote_signing_key: Path | None = None,
    remote_token_file: Path | None = None,
    remote_ca: Path | None = None,
    remote_wait: float | None = None,
    remote_timeout: float | None = None,
) -> None:
    """Sets options of the runtime, before its first use.

    An option takes precedence over the `KILN_*` variable of its name. Sizes are in bytes, and times in
    seconds. A compile may take 300 s and 8 GiB by default. A `cache_max_size` of 0 turns the cache off, and a
    `compile_memory_limit` of 0 means no limit.
    """
    if _native.has_started(runtime=RUNTIME):
        raise Error("kiln.configure() must come before the first launch, operation or preload")
    if on_miss is not None and on_miss not in _ON_MISS:
        raise ArgumentError(f"on_miss is {on_miss!r}, but must be 'compile', 'warn' or 'error'")
    if isinstance(prebuilt, str | os.PathLike):
        prebuilt = [prebuilt]
    if remote_keys is not None and not isinstance(remote_keys, str | os.PathLike):
        remote_keys = ",".join(remote_keys)

    given = {
        "cache_dir": native_path(cache_dir),
        "cache_max_size": _amount(cache_max_size),
        "prebuilt": None if prebuilt is None else [native_path(it) for it in prebuilt],
        "on_miss": None if on_miss is None else _ON_MISS.index(on_miss) + 1,
        "record": native_path(record),
        "nvrtc": native_path(nvrtc),
        "cublaslt": native_path(cublaslt),
        "nccl": native_path(nccl),
        "check": None if check is None else _ON if check else _OFF,
        "compile_jobs": compile_jobs,
        "compile_time_limit": compile_time_limit,
        "compile_memory_limit": _amount(compile_memory_limit),
        "lock_wait": _OFF if lock_wait == 0 else lock_wait,
        "remote": remote,
        "remote_keys": native_path(remote_keys),
        "remote_signing_key": native_path(remote_signing_key),
        "remote_token_file": native_path(remote_token_file),
        "remote_ca": native_path(remote_ca),
        "remote_wait": _OFF if remote_wait == 0 else remote_wait,
        "remote_timeout": _OFF if remote_timeout == 0 else remote_timeout,
    }
    merged = _options | {name: value for name, value in given.items() if value is not None}
    _native.read_counters(runtime=new_runtime(**merged))  # This raises for an option that makes no sense.
    _options.update(merged)


def _on_wait() -> None:
    """Runs while a call waits for a compile. Running any Python code lets a Ctrl-C raise."""
    cancellation = getattr(this_thread, "cancellation", None)
    if cancellation is not None and cancellation.is_set():
        raise Error("the wait for a compile was cancelled")


def new_runtime(**overrides: object) -> object:
    """Returns a runtime that reads the options and the environment when it is first used."""

    def options() -> dict[str, object]:
        log_level = None if _messages.is_level_set() else _messages.DEBUG
        return {"worker": native_path(TOOL), "log_level": log_level, **_options, **overrides}

    return _native.make_runtime(options=options, on_wait=_on_wait)


RUNTIME = new_runtime()


def synchronize(stream: object = None) -> None:
    """Waits for the work queued in `stream`, by default the current one."""
    _native.synchronize(runtime=RUNTIME, stream=stream)


@atexit.register
def _shut_down() -> None:
    """Ends the compiles of preloads and daemon threads while Python is still whole."""
    if _native.has_started(runtime=RUNTIME):
        try:
            _native.shut_down(runtime=RUNTIME)
        except Error as error:
            if error.code != "shut_down":  # A forked child has nothing of its own to end.
                raise
