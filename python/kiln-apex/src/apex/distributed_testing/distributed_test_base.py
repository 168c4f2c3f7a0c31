"""PyTorch's multi-process test case, with a process group. PyTorch needs the package `expecttest` for it."""

import sys
import unittest
from typing import Any

import torch
import torch.distributed as dist
from torch.testing._internal.common_distributed import MultiProcessTestCase


class DistributedTestBase(MultiProcessTestCase):
    """Runs each test on up to four GPUs, with the backend that a subclass names."""

    DISTRIBUTED_BACKEND: str

    def setUp(self) -> None:
        super().setUp()
        self._setup_pre_spawn()
        self._spawn_processes()

    def _setup_pre_spawn(self) -> None:
        """Runs in the parent, before the ranks start."""

    @property
    def world_size(self) -> int:
        return min(torch.cuda.device_count(), 4)

    @property
    def init_method(self) -> str:
        return f"file://{self.file_name}"

    @property
    def destroy_pg_upon_exit(self) -> bool:
        return False

    @classmethod
    def _run(cls, rank: int, test_name: str, file_name: str, parent_pipe: Any, **_: Any) -> None:
        test = cls(test_name)
        test.rank, test.file_name = rank, file_name
        torch.cuda.set_device(rank % torch.cuda.device_count())
        dist.init_process_group(
            test.DISTRIBUTED_BACKEND, test.init_method, world_size=test.world_size, rank=rank
        )
        dist.barrier()
        test.run_test(test_name, parent_pipe)
        dist.barrier()
        dist.destroy_process_group()
        sys.exit(0)


class NcclDistributedTestBase(DistributedTestBase):
    DISTRIBUTED_BACKEND = "nccl"


@unittest.skipUnless(dist.is_ucc_available(), "this PyTorch has no UCC")
class UccDistributedTestBase(DistributedTestBase):
    DISTRIBUTED_BACKEND = "ucc"
