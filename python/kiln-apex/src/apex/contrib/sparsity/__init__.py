"""Prunes models to 2:4 sparsity, and keeps them so while they train."""

from .asp import ASP
from .sparse_masklib import create_mask

__all__ = ["ASP", "create_mask"]
