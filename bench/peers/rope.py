import torch

from peers.trial import Function, Problem, Tensors, Trial, noise, torch_function


def rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, interleaved: bool = False) -> torch.Tensor:
    """x is [positions, batch, heads, features]."""
    front = x[..., : cos.shape[-1]]
    if interleaved:
        partners = torch.stack([-front[..., 1::2], front[..., ::2]], -1).flatten(-2)
    else:
        first, second = front.chunk(2, -1)
        partners = torch.cat([-second, first], -1)
    rotated = (front * cos[:, None, None] + partners * sin[:, None, None]).to(x.dtype)
    return rotated if front.shape == x.shape else torch.cat([rotated, x[..., cos.shape[-1] :]], -1)


def measure_liger(problem: Problem, cos: torch.Tensor, sin: torch.Tensor) -> float | None:
    """It takes queries and keys together, which get half of the heads each."""
    from liger_kernel.ops.rope import LigerStridedRopeFunction

    def formula(queries: torch.Tensor, keys: torch.Tensor, *tables: torch.Tensor) -> Tensors:
        return [rotate(x, tables[0], tables[1]) for x in (queries, keys)]

    positions, batch, heads, features = problem["shape"]
    shape = (positions, batch, heads // 2, features)
    trial = Trial(problem, formula, lambda: [noise(problem, shape), noise(problem, shape)], [cos, sin])
    return trial.measure(lambda *tensors: LigerStridedRopeFunction.apply(*tensors, problem["rotated"]))


def measure(peer: str, problem: Problem) -> float | None:
    """Packed sequences are of one length here, so that the peers can take them as a batch."""
    shape, variant = problem["shape"], problem["variant"]
    is_cached = variant in ("cached", "partial")
    angles = (1000 * torch.rand(shape[0], problem["rotated"] // 2, device="cuda")).repeat(1, 2)
    if peer == "Liger":
        return measure_liger(problem, angles.cos(), angles.sin()) if is_cached else None

    def from_angles(x: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
        return rotate(x, table.cos(), table.sin(), variant == "interleaved")

    formula: Function = rotate if is_cached else from_angles
    tables = [angles.cos(), angles.sin()] if is_cached else [angles]
    trial = Trial(problem, formula, lambda: [noise(problem, shape)], tables)
    return trial.measure(torch_function(peer, formula))
