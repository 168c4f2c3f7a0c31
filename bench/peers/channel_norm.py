import torch
from torch.nn import functional

from peers.trial import Problem, Trial, noise, torch_function

GROUPS = 32


def batch_norm(x: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
    *residual, weight, bias = others
    normal = functional.batch_norm(x, None, None, weight, bias, training=True)
    return torch.relu(normal + residual[0] if residual else normal)


def group_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.silu(functional.group_norm(x, GROUPS, weight, bias))


def measure(peer: str, problem: Problem) -> float | None:
    shape, variant, is_batch = problem["shape"], problem["variant"], problem["op"] == "batch_norm"
    layout = torch.contiguous_format if "first" in variant else torch.channels_last
    formula = batch_norm if is_batch else group_norm

    # cuDNN wants a batch norm's parameters in f32, and PyTorch a group norm's in the type of x.
    parameters = [noise(problem, shape[1:2]) for _ in range(2)]
    trial = Trial(
        problem,
        formula,
        lambda: [noise(problem, shape).to(memory_format=layout) for _ in range(1 + ("residual" in variant))],
        [(it.float() if is_batch else it).requires_grad_(problem["pass"] != "forward") for it in parameters],
        errors=(1e-3, 6e-2),  # rounding can change what a ReLU passes
    )
    return trial.measure(torch_function(peer, formula))
