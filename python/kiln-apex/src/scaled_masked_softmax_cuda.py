"""The softmax of scaled scores, of which a mask hides some."""

from _kiln_apex.softmax import backward, forward

__all__ = ["backward", "forward", "get_batch_per_block"]


def get_batch_per_block(query_seq_len: int, key_seq_len: int, batches: int, attn_heads: int) -> int:
    """Returns how many rows a block of Apex's kernel takes.

    kiln has no such limit. But callers use this to choose between the kernel and a formula of their own,
    which may treat masks differently, and so they get Apex's answer.
    """
    width = 1 << max(key_seq_len - 1, 0).bit_length()
    return 128 // min(width, 32) * (2 if width <= 128 else 1)
