"""The deprecated Adam, which corrects the step size for bias instead of the moments."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from _kiln_apex.master_steps import older_adam_formula, step_rows, total_norm
from apex.contrib.optimizers._deprecated import DeprecatedOptimizer, Given
from kiln.torch._operators import KERNELS


class FusedAdam(DeprecatedOptimizer):
    """Adam for `FP16_Optimizer`. Each group is clipped by its own norm. `use_mt` has no effect.

    `amp_scale_adjustment` has none either, because only `apex.amp` used it.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        eps_inside_sqrt: bool = False,
        weight_decay: float = 0.0,
        max_grad_norm: float = 0.0,
        amsgrad: bool = False,
        use_mt: bool = False,
        amp_scale_adjustment: float = 1.0,
    ) -> None:
        if amsgrad:
            raise RuntimeError("FusedAdam has no AMSGrad. Use torch.optim.Adam for that")
        defaults = dict(
            lr=lr, bias_correction=bias_correction, betas=betas, eps=eps, weight_decay=weight_decay
        )
        super().__init__(params, {**defaults, "max_grad_norm": max_grad_norm})
        self.eps_mode = 0 if eps_inside_sqrt else 1

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "eps_mode": self.eps_mode}

    def step(
        self,
        closure: Callable[[], Any] | None = None,
        grads: Given = None,
        output_params: Given = None,
        scale: float = 1.0,
        grad_norms: Sequence[float | Tensor | None] | None = None,
    ) -> Any:
        """Takes a step.

        Args:
            grads: The gradients to use in place of the parameters' own.
            output_params: Tensors that receive a copy of the new parameters.
            scale: The loss scale, by which the gradients are divided.
            grad_norms: The norm of each group's scaled gradients, if it is known.
        """
        loss = None if closure is None else closure()
        norms = [None] * len(self.param_groups) if grad_norms is None else grad_norms
        for group, rows, norm in zip(self.param_groups, self._rows(grads, output_params), norms, strict=True):
            clipping = {}
            if rows and group["max_grad_norm"] > 0:
                device = rows[0]["grads"].device
                norm = total_norm((it["grads"] for it in rows), device) if norm is None else norm
                norm = torch.as_tensor(norm, dtype=torch.float32, device=device)
                clipping = {"norm": norm.view(1), "max_norm": group["max_grad_norm"], "clip_eps": 1e-6}

            by_step = defaultdict(list)
            for row in rows:
                param = row["masters"]
                step = self.state[param]["step"] = int(self.state[param].get("step", 0)) + 1
                row.update(m=self._moment(param, "exp_avg"), v=self._moment(param, "exp_avg_sq"))
                by_step[step].append(row)

            for step, batch in by_step.items():
                step_rows(
                    KERNELS.adam,
                    batch,
                    step=step,
                    lr=float(group["lr"]),
                    beta1=group["betas"][0],
                    beta2=group["betas"][1],
                    eps=group["eps"],
                    weight_decay=group["weight_decay"],
                    bias_correction=float(group["bias_correction"]),
                    formula=older_adam_formula(self.eps_mode),
                    loss_scale=float(scale),
                    **clipping,
                )
        return loss
