"""Attention within each sequence of a packed batch."""

from apex.contrib.fmha.fmha import FMHAFun

__all__ = ["FMHAFun"]
