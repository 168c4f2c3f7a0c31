"""Element types, as the array libraries, DLPack and device code spell them."""

from __future__ import annotations

# Each name has DLPack's code, its bits, and the type in device code.
_TYPES = {
    "bool": (6, 8, "bool"),
    "int8": (0, 8, "signed char"),
    "int16": (0, 16, "short"),
    "int32": (0, 32, "int"),
    "int64": (0, 64, "int64_t"),
    "uint8": (1, 8, "unsigned char"),
    "uint16": (1, 16, "unsigned short"),
    "uint32": (1, 32, "unsigned int"),
    "uint64": (1, 64, "uint64_t"),
    "float16": (2, 16, "__half"),
    "float32": (2, 32, "float"),
    "float64": (2, 64, "double"),
    "bfloat16": (4, 16, "__nv_bfloat16"),
    "complex64": (5, 64, "float2"),
    "complex128": (5, 128, "double2"),
    "float8_e4m3fn": (10, 8, "__nv_fp8_e4m3"),
    "float8_e5m2": (12, 8, "__nv_fp8_e5m2"),
}
DLPACK_TYPES = {name: (code, bits) for name, (code, bits, _) in _TYPES.items()}
_NAMES = {dtype: name for name, dtype in DLPACK_TYPES.items()}


def name_of(dtype: tuple[int, int]) -> str:
    """Returns the name of DLPack's code and bits."""
    return _NAMES.get(dtype) or f"DLPack's type {dtype[0]} of {dtype[1]} bits"


def device_type_of(dtype: object) -> str | None:
    """Returns device code's name for a dtype of PyTorch or NumPy, or None if it is no such thing."""
    if dtype is bool:
        return "bool"
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    known = _TYPES.get(name.removeprefix("torch.").removesuffix("_"))
    return known[2] if known else None
