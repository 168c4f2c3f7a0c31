"""Writes and reads the two formats of `DistributedFusedAdam`'s checkpoints.

Format 2 has whole tensors for each parameter. Format 1 has each rank's buckets as they are, and is turned
into format 2 on loading. So both load at any world size, and with any options.
"""

import io
import pickle
from collections import OrderedDict
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from apex.contrib.optimizers._bucketed_optimizer import BucketedOptimizer
from apex.contrib.optimizers._buckets import SHARDS, ParameterFragment, StateBucket
from apex.contrib.optimizers._collectives import start_all_gather, wait
from apex.contrib.optimizers._flat import flat_view, flattened_like

Checkpoint = dict[str, Any]


def _with_remainders(rounded: Tensor, remainders: Tensor) -> Tensor:
    """Returns float32 masters. A remainder is how far a master's bits are from those of its bfloat16."""
    return (rounded.float().view(torch.int32) + remainders).view(torch.float32)


def _shard_of(optimizer: BucketedOptimizer, bucket: StateBucket, key: str) -> Tensor:
    if key != "param" or bucket.params_shard is not None:
        return bucket.read(key)

    shard = optimizer._copy_model_to(torch.zeros_like(bucket.exp_avg_shard), bucket)
    remainders = bucket.param_remainders_shard
    return shard if remainders is None else _with_remainders(shard.bfloat16(), remainders)


def gather_state(optimizer: BucketedOptimizer, groups: list[Checkpoint]) -> dict[int, dict[str, Tensor]]:
    """Returns each parameter's whole state on the CPU, under its number in `groups`. All ranks take part."""
    state: dict[int, dict[str, Tensor]] = {number: {} for group in groups for number in group["params"]}
    for bucket in optimizer._buckets:
        for key in SHARDS:
            shard = _shard_of(optimizer, bucket, key)
            whole = shard.new_empty(bucket.bucket_size)
            wait(start_all_gather(whole, shard, optimizer.distributed_process_group))
            whole = whole.cpu()

            for it in bucket.fragments:
                saved = state[groups[it.param_group_id]["params"][it.param_id]]
                if key not in saved:
                    saved[key] = torch.zeros_like(optimizer.parameter(it), dtype=whole.dtype, device="cpu")
                flat_view(saved[key])[slice(*it.param_range)] = whole[slice(*it.bucket_range)]
    return state


def pair_state(optimizer: BucketedOptimizer, checkpoint: Checkpoint) -> dict[Tensor, dict[str, Tensor]]:
    """Returns each parameter's state in a checkpoint of format 2, or raises if the two do not match."""
    numbers = [number for group in checkpoint["param_groups"] for number in group["params"]]
    params = list(optimizer.parameters())
    if len(numbers) != len(params):
        raise ValueError(f"the checkpoint has {len(numbers)} parameters, but the optimizer has {len(params)}")

    for number, param in zip(numbers, params, strict=True):
        saved = checkpoint["state"].get(number, {})
        for key in SHARDS:
            if key not in saved or saved[key].numel() != param.numel():
                raise ValueError(
                    f"the checkpoint has no {key} of shape {list(param.shape)} for parameter {number}. "
                    "It must come from DistributedFusedAdam, and from the same model"
                )
    return {param: checkpoint["state"][number] for number, param in zip(numbers, params, strict=True)}


def scatter_state(optimizer: BucketedOptimizer, state: dict[Tensor, dict[str, Tensor]]) -> None:
    """Copies this rank's part of each parameter's whole state into the buckets."""
    for param, saved in state.items():
        flat = {key: flattened_like(saved[key].reshape(param.shape), param) for key in SHARDS}
        for fragment in filter(lambda it: it.in_local_shard, optimizer.state[param]["fragments"]):
            bucket = optimizer._buckets[fragment.bucket_id]
            for key in (key for key, name in SHARDS.items() if getattr(bucket, name) is not None):
                bucket.write(key, fragment, flat[key][fragment.in_param])
            if bucket.param_remainders_shard is not None:
                low_halves = flat["param"][fragment.in_param].float().view(torch.int16)[::2]
                bucket.param_remainders_shard[fragment.in_shard] = low_halves


def gather_buckets(optimizer: BucketedOptimizer, local: Checkpoint) -> list[Tensor]:
    """Returns each rank's checkpoint of format 1 as a tensor of bytes. All ranks take part."""
    file = io.BytesIO()
    torch.save(local, file)
    files = [b""] * optimizer.distributed_size
    dist.all_gather_object(files, file.getvalue(), optimizer.distributed_process_group)
    return [torch.frombuffer(bytearray(it), dtype=torch.uint8) for it in files]


class _BucketUnpickler(pickle.Unpickler):
    """Makes only buckets and tensors, so that bytes which passed `weights_only` cannot run code here."""

    _ALLOWED = {
        "StateBucket": StateBucket,
        "ParameterFragment": ParameterFragment,
        "OrderedDict": OrderedDict,
        "_rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
        "DistributedFusedAdam": None,
    }

    def find_class(self, module: str, name: str) -> Any:
        if name == "getattr":  # Apex's classes are attributes of the optimizer's.
            return lambda _, attribute: self.find_class("", attribute)
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return getattr(torch, name)
        if name not in self._ALLOWED:
            raise pickle.UnpicklingError(f"a checkpoint of DistributedFusedAdam cannot hold {module}.{name}")
        return self._ALLOWED[name]


def from_format_1(optimizer: BucketedOptimizer, checkpoint: Checkpoint) -> Checkpoint:
    """Returns the checkpoint in format 2. If each rank has only its own buckets, all ranks take part."""
    files = checkpoint.get("gathered_states") or gather_buckets(optimizer, checkpoint)
    reader = SimpleNamespace(__name__="pickle", Unpickler=_BucketUnpickler)

    # Where the buckets have no parameters, or only their remainders, the model's count.
    state: dict[Any, Any] = {}
    for number, param in enumerate(optimizer.parameters()):
        values = param.detach().to("cpu", torch.float32, copy=True)
        state[number] = {key: values if key == "param" else torch.zeros_like(values) for key in SHARDS}

    for file in files:
        saved = torch.load(io.BytesIO(file.cpu().numpy()), "cpu", reader, weights_only=False)
        groups, state["step"] = saved["param_groups"], saved["state"]["step"]
        for bucket in saved["state"]["buckets"]:
            for fragment in bucket.local_fragments():
                whole = state[groups[fragment.param_group_id]["params"][fragment.param_id]]
                for key, name in SHARDS.items():
                    part = flat_view(whole[key])[fragment.in_param]
                    if (shard := getattr(bucket, name)) is not None:
                        part.copy_(shard[fragment.in_shard])
                    elif (remainders := getattr(bucket, "param_remainders_shard", None)) is not None:
                        part.copy_(_with_remainders(part, remainders[fragment.in_shard]))
    return {"state": state, "param_groups": groups}
