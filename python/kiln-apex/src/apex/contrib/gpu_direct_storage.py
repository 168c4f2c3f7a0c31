"""Tensors to and from files, as their raw bytes."""

from _apex_gpu_direct_storage import _GDSFile as GDSFile

__all__ = ["GDSFile"]
