"""Batch norm over several ranks."""

from typing import NoReturn

from torch import nn
from torch.distributed import ReduceOp
from torch.nn.modules.batchnorm import _BatchNorm

from _kiln_apex.batch_norm import neighbours
from apex.parallel.optimized_sync_batchnorm import ProcessGroup, SyncBatchNorm

__all__ = ["ReduceOp", "SyncBatchNorm", "convert_syncbn_model", "create_syncbn_process_group"]


def convert_syncbn_model(
    module: nn.Module, process_group: ProcessGroup = None, channel_last: bool = False
) -> nn.Module:
    """Returns the model with a `SyncBatchNorm` in place of each batch norm, which takes over its tensors."""
    result = module
    if isinstance(module, _BatchNorm):
        settings = module.eps, module.momentum, module.affine, module.track_running_stats
        result = SyncBatchNorm(module.num_features, *settings, process_group, channel_last).train(
            module.training
        )
        for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
            setattr(result, name, getattr(module, name))
    for name, child in module.named_children():
        result.add_module(name, convert_syncbn_model(child, process_group, channel_last))
    return result


def create_syncbn_process_group(group_size: int) -> ProcessGroup:
    """Returns this rank's group of `group_size` neighbours. A size of 0 gives None, which means all ranks."""
    return neighbours(group_size) if group_size else None


def __getattr__(name: str) -> NoReturn:
    if name in ("DistributedDataParallel", "Reducer"):
        raise ImportError(
            f"kiln-apex has no apex.parallel.{name}. Use torch.nn.parallel.DistributedDataParallel"
        )
    raise AttributeError(f"module 'apex.parallel' has no attribute '{name}'")
