"""The deprecated wrapper that gives a 16-bit model master weights and a loss scale."""

from typing import Any

import torch
from torch import Tensor

from _kiln_apex import devices
from _kiln_apex.master_steps import total_norm


class FP16_Optimizer:
    """Wraps this package's `FusedAdam` or `FusedSGD`, whose parameters become float32 copies of the model's.

    A step whose gradients are not finite is skipped. A dynamic scale is then halved, and it is doubled after
    `scale_window` steps that were not skipped.
    """

    def __init__(
        self,
        init_optimizer: Any,
        static_loss_scale: float = 1.0,
        dynamic_loss_scale: bool = False,
        dynamic_loss_args: object = None,
        verbose: bool = True,
    ) -> None:
        if dynamic_loss_scale and dynamic_loss_args is not None:
            raise SystemError(
                "FP16_Optimizer takes no dynamic_loss_args. Set its cur_scale, scale_factor and scale_window"
            )
        self.optimizer = init_optimizer
        self.verbose = verbose
        self.dynamic_loss_scale = bool(dynamic_loss_scale)
        self.cur_scale: float = 2**16 if dynamic_loss_scale else static_loss_scale
        self.cur_iter = 0
        self.last_overflow_iter = -1
        self.scale_factor = 2
        self.scale_window = 1000

        self.fp16_groups = [list(group["params"]) for group in self.param_groups]
        self.fp32_groups = [[it.detach().to(torch.float32, copy=True) for it in g] for g in self.fp16_groups]
        for group, masters in zip(self.param_groups, self.fp32_groups, strict=True):
            group["params"] = masters

    @property
    def state(self) -> Any:
        return self.optimizer.state

    @state.setter
    def state(self, value: Any) -> None:
        self.optimizer.state = value

    @property
    def param_groups(self) -> Any:
        return self.optimizer.param_groups

    @param_groups.setter
    def param_groups(self, value: Any) -> None:
        self.optimizer.param_groups = value

    def zero_grad(self, set_grads_to_None: bool = True) -> None:
        for param in (it for group in self.fp16_groups for it in group):
            param.grad = None if set_grads_to_None or param.grad is None else param.grad.detach().zero_()

    def backward(self, loss: Tensor) -> None:
        """Runs the backward pass of the scaled loss."""
        (loss.float() * self.cur_scale).backward()

    def step(self, closure: None = None) -> None:
        if closure is not None:
            raise ValueError("FP16_Optimizer.step takes no closure. Call backward(loss), and then step()")
        grads = [[it.grad for it in group] for group in self.fp16_groups]
        norms = [total_norm((it for it in group if it is not None), devices.current_gpu()) for group in grads]

        has_overflow = not torch.stack(norms).isfinite().all()
        if not has_overflow:
            self.optimizer.step(
                grads=grads, output_params=self.fp16_groups, scale=self.cur_scale, grad_norms=norms
            )
        self._update_scale(has_overflow)

    def state_dict(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name in _saved_numbers(self.dynamic_loss_scale)}
        return {
            **numbers,
            "optimizer_state_dict": self.optimizer.state_dict(),
            "fp32_groups": self.fp32_groups,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state_dict["optimizer_state_dict"])
        for name in _saved_numbers(state_dict["dynamic_loss_scale"]):
            setattr(self, name, state_dict[name])
        for masters, saved in zip(self.fp32_groups, state_dict["fp32_groups"], strict=True):
            for master, values in zip(masters, saved, strict=True):
                master.copy_(values.detach())

    def _update_scale(self, has_overflow: bool) -> None:
        if has_overflow and self.verbose:
            print(
                f"FP16_Optimizer skips step {self.cur_iter}: the gradients overflow at scale {self.cur_scale}"
            )

        if self.dynamic_loss_scale and has_overflow:
            self.cur_scale = max(self.cur_scale / self.scale_factor, 1)
            self.last_overflow_iter = self.cur_iter
        elif self.dynamic_loss_scale and (self.cur_iter - self.last_overflow_iter) % self.scale_window == 0:
            self.cur_scale *= self.scale_factor
        self.cur_iter += 1


def _saved_numbers(is_dynamic: bool) -> list[str]:
    dynamic = ["last_overflow_iter", "scale_factor", "scale_window"] if is_dynamic else []
    return ["dynamic_loss_scale", "cur_scale", "cur_iter", *dynamic]
