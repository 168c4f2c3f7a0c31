import torch

from peers.trial import Problem, Trial, noise, torch_function


def index_multiply(b: torch.Tensor, a: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return a[index] * b


def measure(peer: str, problem: Problem) -> float | None:
    rows, cols = problem["shape"]
    a = noise(problem, (problem["sources"], cols)).requires_grad_(problem["pass"] != "forward")
    index = torch.randint(len(a), (problem["period"],), device="cuda").repeat(rows // problem["period"])
    trial = Trial(problem, index_multiply, lambda: [noise(problem, (rows, cols))], [a, index])
    return trial.measure(torch_function(peer, index_multiply))
