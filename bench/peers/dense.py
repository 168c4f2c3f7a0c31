import functools
from collections.abc import Callable

import torch
from torch.nn import functional

from peers import train
from peers.timing import device_time, host_time
from peers.trial import Problem, noise, require_close, torch_function

MOST_ROWS = 16  # The family `python` times larger products, in turns.

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "": lambda z: z,
    "relu": torch.relu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "gelu_erf": functional.gelu,
}


def as_graph(step: Callable[[], object]) -> Callable[[], object]:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], object] = graph.replay
    return replay


def measure_training(peer: str, is_graph: bool) -> float | None:
    """torch.compile has the forward and backward passes. A graph has the whole step, its update included."""
    model = train.Classifier("cuda")
    forward = torch_function(peer, model.forward)
    if forward is None:
        return None

    model.loss_of = forward
    eager = functools.partial(model.step, *(it.cuda() for it in train.make_samples(train.BATCH)))
    step = as_graph(eager) if is_graph else eager
    return host_time(lambda _: step())


def measure(peer: str, problem: Problem) -> float | None:
    if problem["op"] == "train":
        return measure_training(peer, problem["graph"])

    def formula(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return ACTIVATIONS[problem["variant"]](
            functional.linear(x, weight, bias if problem["bias"] else None)
        )

    function = torch_function(peer, formula)
    if function is None or problem["shape"][0] > MOST_ROWS:
        return None

    rows, outputs, inputs = problem["shape"]
    x, bias = noise(problem, (rows, inputs)), noise(problem, (outputs,))
    weights = [noise(problem, (outputs, inputs)) / inputs**0.5 for _ in range(problem["copies"])]
    got = function(x, weights[0], bias)[:8]
    exact = formula(x[:8].double(), weights[0].double(), bias.double())
    require_close([got], [exact], 1e-4 if problem["dtype"] == "f32" else 1e-2)
    return device_time(lambda i: function(x, weights[i % len(weights)], bias))
