"""Apex has a slower `SyncBatchNorm` here, for when its extension is missing."""

from apex.parallel.optimized_sync_batchnorm import SyncBatchNorm

__all__ = ["SyncBatchNorm"]
