"""The deprecated LAMB."""

from collections.abc import Callable, Iterable
from typing import Any

from _kiln_apex.master_steps import step_rows, total_norm
from apex.contrib.optimizers._deprecated import DeprecatedOptimizer
from kiln.torch._operators import KERNELS


class FusedLAMB(DeprecatedOptimizer):
    """LAMB that clips by the norm of all groups' gradients. A `max_grad_norm` of 0 turns clipping off."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        adam_w_mode: bool = True,
        grad_averaging: bool = True,
        set_grad_none: bool = True,
        max_grad_norm: float = 1.0,
    ) -> None:
        if amsgrad:
            raise RuntimeError("FusedLAMB has no AMSGrad. Pass amsgrad=False")
        defaults = dict(
            lr=lr, bias_correction=bias_correction, betas=betas, eps=eps, weight_decay=weight_decay
        )
        super().__init__(
            params, {**defaults, "grad_averaging": grad_averaging, "max_grad_norm": max_grad_norm}
        )
        self.adam_w_mode = int(adam_w_mode)
        self.set_grad_none = set_grad_none

    def __getstate__(self) -> dict[str, Any]:
        return {
            **super().__getstate__(),
            "adam_w_mode": self.adam_w_mode,
            "set_grad_none": self.set_grad_none,
        }

    def zero_grad(self, set_to_none: bool | None = None) -> None:
        super().zero_grad(self.set_grad_none if set_to_none is None else set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        groups = list(self._rows())
        grads = [row["grads"] for rows in groups for row in rows]
        norm = total_norm(grads, grads[0].device).view(1) if grads else None

        for group, rows in zip(self.param_groups, groups, strict=True):
            group["step"] = group.get("step", 0) + 1
            for row in rows:
                row.update(
                    m=self._moment(row["masters"], "exp_avg"), v=self._moment(row["masters"], "exp_avg_sq")
                )
            step_rows(
                KERNELS.lamb,
                rows,
                step=group["step"],
                lr=float(group["lr"]),
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                eps=group["eps"],
                weight_decay=group["weight_decay"],
                bias_correction=float(group["bias_correction"]),
                grad_averaging=bool(group["grad_averaging"]),
                decoupled=bool(self.adam_w_mode),
                norm=norm,
                max_norm=self.defaults["max_grad_norm"],
                clip_eps=0.0,
            )
        return loss
