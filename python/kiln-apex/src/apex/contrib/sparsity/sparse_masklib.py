"""Masks that keep the n largest of every m weights. They are computed on the weight's own device."""

import functools
import itertools
import math

import torch
import torch.nn.functional as F

# The best 2D mask scores every pattern for each block, so this many blocks at a time bound its memory.
_BLOCKS_AT_ONCE = 1 << 18


def fill(x: torch.Tensor) -> float:
    """Returns the share of the elements that are not zero."""
    return int(x.count_nonzero()) / x.numel()


def reshape_1d(matrix: torch.Tensor, m: int) -> tuple[torch.Tensor, torch.Size]:
    """Pads the rows with zeros to a multiple of m. Returns them in pieces of m, and the padded shape."""
    padded = F.pad(matrix, (0, -matrix.shape[1] % m))
    return padded.reshape(-1, m), padded.shape


def compute_valid_1d_patterns(m: int, n: int) -> torch.Tensor:
    """Returns every row of m with n ones."""
    choices = itertools.combinations(range(m), n)
    return torch.tensor([[place in kept for place in range(m)] for kept in choices], dtype=torch.float32)


@functools.cache
def compute_valid_2d_patterns(m: int, n: int) -> torch.Tensor:
    """Returns every block of m by m with n ones in each row and in each column."""
    rows = compute_valid_1d_patterns(m, n)
    blocks = rows[torch.tensor(list(itertools.product(range(len(rows)), repeat=m)))]
    return blocks[(blocks.sum(dim=1) == n).all(dim=1)]


def mn_1d_best(matrix: torch.Tensor, m: int, n: int) -> torch.Tensor:
    """Keeps the n largest magnitudes of every m adjacent ones in a row. The first wins a tie."""
    pieces, padded_shape = reshape_1d(matrix.detach().abs(), m)
    largest = pieces.argsort(dim=1, descending=True, stable=True)[:, :n]
    mask = torch.zeros_like(pieces, dtype=torch.int32).scatter_(1, largest, 1)
    return mask.view(padded_shape)[:, : matrix.shape[1]].contiguous()


def _blocks_of(matrix: torch.Tensor, m: int) -> torch.Tensor:
    """Returns a row of magnitudes for each block of m by m, with zeros beyond the matrix's edges."""
    padded = F.pad(matrix.detach().abs(), (0, -matrix.shape[1] % m, 0, -matrix.shape[0] % m))
    return padded.unfold(0, m, m).unfold(1, m, m).reshape(-1, m * m)


def _mask_from_blocks(blocks: torch.Tensor, shape: torch.Size, m: int) -> torch.Tensor:
    down, across = math.ceil(shape[0] / m), math.ceil(shape[1] / m)
    padded = blocks.view(down, across, m, m).transpose(1, 2).reshape(down * m, across * m)
    return padded[: shape[0], : shape[1]].to(torch.int32).contiguous()


def mn_2d_best(matrix: torch.Tensor, m: int, n: int) -> torch.Tensor:
    """Keeps the most magnitude with n of m in each row and column, so that the transpose is sparse too."""
    # Neither autocast nor TF32 rounds a product in f64.
    patterns = compute_valid_2d_patterns(m, n).flatten(1).to(matrix.device, torch.float64)
    parts = _blocks_of(matrix, m).split(_BLOCKS_AT_ONCE)
    best = torch.cat([(part.double() @ patterns.T).argmax(dim=1) for part in parts])
    return _mask_from_blocks(patterns.bool()[best], matrix.shape, m)


def mn_2d_greedy(matrix: torch.Tensor, m: int, n: int) -> torch.Tensor:
    """Keeps each block's weights from the largest down, unless their row or column already has n."""
    blocks = _blocks_of(matrix, m)
    kept = torch.zeros(len(blocks), m, m, dtype=torch.bool, device=matrix.device)
    block = torch.arange(len(blocks), device=matrix.device)
    for place in blocks.argsort(dim=1, descending=True, stable=True).T:
        row, column = place // m, place % m
        kept[block, row, column] = (kept[block, row].sum(dim=1) < n) & (kept[block, :, column].sum(dim=1) < n)
    return _mask_from_blocks(kept, matrix.shape, m)


def m4n2_1d(mat: torch.Tensor, density: float) -> torch.Tensor:
    return mn_1d_best(mat, 4, 2)


def m4n2_2d_best(mat: torch.Tensor, density: float) -> torch.Tensor:
    return mn_2d_best(mat, 4, 2)


def m4n2_2d_greedy(mat: torch.Tensor, density: float) -> torch.Tensor:
    return mn_2d_greedy(mat, 4, 2)


def create_mask(tensor: torch.Tensor, pattern: str = "m4n2_1d", density: float = 0.5) -> torch.Tensor:
    """Returns ones and zeros like `tensor`, which prune a vector, or a weight along its input channels.

    `pattern` names a function of this module, to which a program may add its own. The built-in patterns
    ignore `density`.
    """
    mask_matrix = globals().get(pattern)
    if not callable(mask_matrix):
        raise ValueError(f"the pattern is {pattern!r}, but must be m4n2_1d, m4n2_2d_best or m4n2_2d_greedy")

    # Each position of a convolution's filter is a matrix of its own: [outputs, inputs].
    matrices = torch.atleast_2d(tensor.detach()).movedim((0, 1), (-2, -1))
    mask: torch.Tensor = mask_matrix(matrices.flatten(0, -2).float().contiguous(), density)
    mask = mask.reshape(matrices.shape).movedim((-2, -1), (0, 1))
    return mask.reshape(tensor.shape).to(tensor.device, tensor.dtype).contiguous()
