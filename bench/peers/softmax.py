import torch

from peers.trial import Function, Problem, Trial, noise, torch_function


def plain(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, -1)


def masked(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return plain(x.masked_fill(mask, -torch.inf))


def causal(x: torch.Tensor) -> torch.Tensor:
    index = torch.arange(x.shape[-1], device=x.device)
    return masked(x, index > index[:, None])


def liger() -> Function:
    from liger_kernel.ops.softmax import LigerSoftmaxFunction

    return lambda x: LigerSoftmaxFunction.apply(x)


def measure(peer: str, problem: Problem) -> float | None:
    shape, variant = problem["shape"], problem["variant"]
    formulas: dict[str, Function] = {"": plain, "masked": masked, "causal": causal}
    masks = [torch.rand(shape[-2:], device="cuda") < 0.2] if variant == "masked" else []

    trial = Trial(problem, formulas[variant], lambda: [noise(problem, shape)], masks)
    if peer == "Liger":
        return trial.measure(liger() if not variant else None)
    return trial.measure(torch_function(peer, trial.formula))
