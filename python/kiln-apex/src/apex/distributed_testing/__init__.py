"""Base classes for tests that run in one process for each GPU."""

from apex.distributed_testing.distributed_test_base import (
    DistributedTestBase,
    NcclDistributedTestBase,
    UccDistributedTestBase,
)

__all__ = ["DistributedTestBase", "NcclDistributedTestBase", "UccDistributedTestBase"]
