"""Follows the channels through a model's graphs, to find those that can be reordered without any effect.

Each layer that makes channels starts a group, and rules pass the group from node to node. Whatever reaches
the output, or a node that no rule covers, is fixed. A missing rule so costs magnitude, but never correctness.
"""

import builtins
import math
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import fx, nn

from ._channel_groups import Ledger, PermutableSet
from ._channel_values import Stored, Unknown, hold_in_place
from ._function_rules import follow_function
from ._layer_rules import follow_layer
from ._tracing import leaves_of, trace_every_way

# A function of the user's may have the name of one of these, but not its meaning.
_KNOWN_NAMESPACES = (torch, nn.functional, operator, math, builtins)


def find_permutable_sets(model: nn.Module, pinned: Iterable[torch.Tensor]) -> list[PermutableSet]:
    """Returns the sets of dimensions that can be permuted, none of which is in a tensor of `pinned`."""
    graphs, read_eagerly = trace_every_way(model)
    ledger = Ledger()
    ledger.pin([*pinned, *read_eagerly])

    for graph in graphs:
        values: dict[fx.Node, Any] = {}
        for node in graph.nodes:
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = _follow(node, args, kwargs, ledger)
            if values[node] is None:
                values[node] = Unknown()
                hold_in_place([values[it] for it in node.all_input_nodes], ledger)
                ledger.pin(_tensors_in(node.meta.get("object")))
    return ledger.permutable_sets(model)


def _follow(node: fx.Node, args: Any, kwargs: Any, ledger: Ledger) -> Any:
    if node.op == "get_attr" and isinstance(tensor := node.meta["object"], torch.Tensor):
        return Stored(tensor, tensor.ndim)
    if node.op == "call_module":
        return follow_layer(node.meta["object"], args, kwargs, ledger)
    if node.op == "call_method":
        return follow_function(str(node.target), args, kwargs, ledger)

    name = getattr(node.target, "__name__", "")
    if node.op == "call_function" and any(vars(it).get(name) is node.target for it in _KNOWN_NAMESPACES):
        return follow_function(name, args, kwargs, ledger)
    return None


def _tensors_in(module: object) -> list[torch.Tensor]:
    if not isinstance(module, nn.Module):
        return []
    return [it for it in leaves_of([vars(part) for part in module.modules()]) if isinstance(it, torch.Tensor)]
