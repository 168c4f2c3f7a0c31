import torch
from torch.nn import functional

from peers.trial import Function, Problem, Tensors, Trial, noise, torch_function

EPS = 1e-5


def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPS)


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPS)


def with_residual(norm: Function) -> Function:
    def add_and_norm(x: torch.Tensor, residual: torch.Tensor, *parameters: torch.Tensor) -> Tensors:
        total = x + residual
        return norm(total, *parameters), total

    return add_and_norm


def liger(is_layer: bool, has_residual: bool) -> Function | None:
    from liger_kernel.ops.fused_add_rms_norm import LigerFusedAddRMSNormFunction
    from liger_kernel.ops.layer_norm import LigerLayerNormFunction
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    if has_residual:
        return None if is_layer else lambda *tensors: LigerFusedAddRMSNormFunction.apply(*tensors, EPS)
    if is_layer:
        return lambda *tensors: LigerLayerNormFunction.apply(*tensors, EPS)
    return lambda *tensors: LigerRMSNormFunction.apply(*tensors, EPS, 0.0, "llama", False)  # not in place


def measure(peer: str, problem: Problem) -> float | None:
    is_layer, has_residual, shape = (
        problem["op"] == "layer_norm",
        problem["variant"] == "residual",
        problem["shape"],
    )
    norm: Function = layer_norm if is_layer else rms_norm
    formula = with_residual(norm) if has_residual else norm

    parameters = [
        noise(problem, shape[-1:]).requires_grad_(problem["pass"] != "forward") for _ in range(1 + is_layer)
    ]
    trial = Trial(
        problem, formula, lambda: [noise(problem, shape) for _ in range(1 + has_residual)], parameters
    )
    return trial.measure(liger(is_layer, has_residual) if peer == "Liger" else torch_function(peer, formula))
