"""The sigmoid focal loss. As in Apex, `focal_loss` here is the module, and not its function."""

from apex.contrib.focal_loss import focal_loss

__all__ = ["focal_loss"]
