"""Other packages change course once `apex` imports, and must then find all of it or a clear error."""

import importlib
import os
import pkgutil
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from distributed_test import RANKS, run_rank
from machine import drawn, needs_gpu

import apex
from apex import amp
from apex.contrib import nccl_allocator


def test_each_module_imports_or_names_its_replacement():
    left_out = []
    for module in pkgutil.walk_packages(apex.__path__, "apex.", onerror=lambda _: None):
        try:
            importlib.import_module(module.name)
        except ImportError as error:
            if error.name != "expecttest":
                assert str(error).startswith(f"kiln-apex has no {module.name}. Use ")
                left_out.append(module.name)
    assert {"apex.fp16_utils", "apex.transformer.tensor_parallel"} < set(left_out)

    with pytest.raises(ImportError, match=r"Use torch\.nn\.parallel"):
        from apex.parallel import DistributedDataParallel  # noqa: F401


def test_a_module_is_an_attribute_of_its_package():
    assert apex.transformer.AttnMaskType.causal.value == 2
    with pytest.raises(AttributeError, match=r"Use megatron\.core"):
        apex.transformer.parallel_state  # noqa: B018


def test_amp_imports_and_its_decorators_change_nothing():
    assert amp.float_function(abs) is abs
    with pytest.raises(NotImplementedError, match=r"Use torch\.amp"):
        amp.initialize(torch.nn.Linear(1, 1), opt_level="O1")


def test_importing_and_making_modules_touches_no_gpu_and_no_extension_imports_apex():
    folder = os.path.dirname(apex.__path__[0])
    script = """
import sys, torch, amp_C, bnp, fast_layer_norm, fused_adam_cuda, permutation_search_cuda, syncbn, cublas_ops
assert "apex" not in sys.modules
import apex, apex.contrib.group_norm, apex.contrib.groupbn, kiln._native, kiln._runtime
norm = apex.normalization.FusedRMSNorm(4)
apex.optimizers.FusedAdam(norm.parameters(), capturable=True), apex.contrib.groupbn.BatchNorm2d_NHWC(4)
assert norm(torch.ones(4)).allclose(torch.ones(4))
assert not torch.cuda.is_initialized() and not kiln._native.has_started(runtime=kiln._runtime.RUNTIME)
"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)


def with_nccls_memory():
    pool = nccl_allocator.create_nccl_mem_pool()
    for _ in range(2):
        with nccl_allocator.nccl_mem(pool):
            x = torch.ones(8, device="cuda")
        dist.all_reduce(x)
        assert x.tolist() == [RANKS] * 8
    assert [it["address"] for it in pool.snapshot()] == [x.data_ptr() // 2**21 * 2**21]


@needs_gpu
def test_a_pool_has_nccls_memory(tmp_path):
    torch.multiprocessing.spawn(run_rank, (with_nccls_memory, tmp_path / "store"), RANKS)


@pytest.mark.skipif(dist.is_nccl_available(), reason="this PyTorch has NCCL")
def test_a_pool_needs_nccl_and_a_disabled_context_does_not():
    with pytest.raises(RuntimeError, match="NCCL's allocator needs"):
        nccl_allocator.create_nccl_mem_pool()
    with nccl_allocator.nccl_mem(None, enabled=False):
        assert drawn(2).shape == (2,)


def test_doctor_reports_apex_beside_kiln_apex(tmp_path):
    for name, is_reported in (("kiln_apex", False), ("apex", True)):
        (tmp_path / f"{name}-1.dist-info").mkdir()
        (tmp_path / f"{name}-1.dist-info" / "METADATA").write_text(f"Name: {name}")
        command = [sys.executable, "-m", "kiln", "doctor", "--help"]
        errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
        assert ("apex and kiln-apex are both installed" in errors) == is_reported
