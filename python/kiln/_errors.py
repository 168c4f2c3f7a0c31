"""kiln's exceptions."""

import os

# These are in the order of `kiln_error_code`, which counts from 1.
_CODES = (
    "invalid_argument",
    "invalid_source",
    "compile_failed",
    "unknown_kernel",
    "signature_mismatch",
    "invalid_launch",
    "unsupported_architecture",
    "no_driver",
    "no_device",
    "no_compiler",
    "driver_failed",
    "shut_down",
    "system_failed",
    "invalid_manifest",
    "cache_miss",
    "compile_aborted",
    "unknown_variable",
    "tuning_failed",
    "no_library",
    "library_failed",
    "cancelled",
    "remote_failed",
    "invalid_checkpoint",
    "peer_failed",
)
_IMPORTING_PROCESS = os.getpid()


class Error(RuntimeError):
    """The base of kiln's exceptions. `code` names the kind of failure, such as "no_driver"."""

    code = "invalid_argument"


class ArgumentError(Error, ValueError):
    """An argument has a wrong value, shape or device."""


class ArgumentTypeError(Error, TypeError):
    """An argument has a wrong type or dtype, or there are too many or too few."""


class CompileError(Error):
    """The compiler rejected a source. `file` and `line` are those of the first error in `log`."""

    code = "compile_failed"
    file = ""
    line = 0
    log = ""


class DriverError(Error):
    """A call to the driver failed with the CUresult `result`. If `context_lost`, later ones will too."""

    code = "driver_failed"
    result = 0
    context_lost = False


class NoMemoryOfItsOwn(ArgumentError):
    """A tensor only stands for its elements, so that PyTorch's dispatcher has to handle it."""


_CLASSES: dict[str, type[Error]] = {
    "invalid_argument": ArgumentError,
    "invalid_launch": ArgumentError,
    "signature_mismatch": ArgumentTypeError,
    "compile_failed": CompileError,
    "driver_failed": DriverError,
}


def error_from(members: tuple[int, str, str, int, str, int, int]) -> Error:
    """Returns the exception for the members of a `kiln_error`."""
    number, message, file, line, log, result, context_lost = members
    code = _CODES[number - 1]
    if code == "shut_down" and os.getpid() != _IMPORTING_PROCESS:
        message += ". With multiprocessing, use the 'spawn' start method"

    error = _CLASSES.get(code, Error)(message)
    error.code = code
    if isinstance(error, CompileError):
        error.file, error.line, error.log = file, line, log
    elif isinstance(error, DriverError):
        error.result, error.context_lost = result, bool(context_lost)
    return error


def blamed_on(argument: str, error: BaseException) -> BaseException:
    """Returns `error` with the argument's name in front, if it can be that argument's fault."""
    text = str(error)
    if isinstance(error, ArgumentError | ArgumentTypeError):
        return type(error)(argument + ("" if text.startswith("[") else " ") + text)
    if isinstance(error, TypeError):
        return ArgumentTypeError(f"{argument} has a wrong type: {text}")
    if isinstance(error, ValueError | OverflowError | BufferError):
        return ArgumentError(f"{argument} cannot be used: {text}")
    return error
