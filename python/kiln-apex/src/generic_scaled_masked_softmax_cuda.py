"""The softmax of scaled scores, of which a mask hides some."""

from _kiln_apex.softmax import backward, forward

__all__ = ["backward", "forward"]
