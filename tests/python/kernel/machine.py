"""Chooses where these tests run kernels: on a GPU, or else on the CPU harness with tensors on the CPU."""

import contextlib
import ctypes
import importlib
import os
from pathlib import Path

import pytest
import torch

import _kiln_apex.devices
import kiln._arrays

BUILD = Path(os.environ.get("KILN_TEST_BUILD", Path(__file__).parents[3] / "build"))
HAS_GPU = torch.cuda.is_available() or os.environ.get("KILN_REQUIRE_GPU") == "1"
DEVICE = "cuda" if HAS_GPU else "cpu"

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")


def host_bytes_at(address, size, owner):
    memory = (ctypes.c_ubyte * size).from_address(address)
    memory.owner = owner
    return torch.frombuffer(memory, dtype=torch.uint8)


os.environ["KILN_CACHE_DIR"] = str(BUILD / "python" / "cache")
if not HAS_GPU:
    driver = BUILD / "harness" / "libcuda.so.1"
    os.environ.update(KILN_NVRTC=str(driver.parent), KILN_CUBLASLT=str(driver), STAND_IN_HOST_MEMORY="1")
    ctypes.CDLL(str(driver))  # The loader then gives this one to kiln.
    kiln._arrays.torch_gpu = lambda tensor: 0
    kiln._arrays.torch_stream = lambda gpu: 0
    os.environ.update(KILN_NCCL=str(driver), KILN_CUFILE=str(driver))
    for family in ("_attention", "_conv"):
        importlib.import_module(f"kiln.torch.{family}").is_on_gpu = lambda tensor: True
    importlib.import_module("kiln.torch._peers").bytes_at = host_bytes_at
    _kiln_apex.devices.is_on_gpu = lambda tensor: True
    _kiln_apex.devices.current_gpu = lambda: torch.device("cpu")


def drawn(*shape, dtype=torch.float32):
    return torch.randn(shape).to(DEVICE, dtype)


def integers(values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


@contextlib.contextmanager
def autocast(dtype):
    """Turns CUDA's autocast on, which PyTorch's own context refuses to do without a GPU."""
    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_enabled("cuda", True)
    torch.set_autocast_dtype("cuda", dtype)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", before)
        torch.clear_autocast_cache()
