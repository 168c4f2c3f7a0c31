"""Lays tensors end to end, on any device."""

from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors

flatten = _flatten_dense_tensors
unflatten = _unflatten_dense_tensors
