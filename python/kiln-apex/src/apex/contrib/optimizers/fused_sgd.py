"""The deprecated SGD."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from torch.optim.optimizer import required

from _kiln_apex.master_steps import step_rows
from apex.contrib.optimizers._deprecated import DeprecatedOptimizer, Given
from kiln.torch._operators import KERNELS


class FusedSGD(DeprecatedOptimizer):
    """SGD with momentum, for `FP16_Optimizer`. `materialize_master_grads` has no effect."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = required,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        wd_after_momentum: bool = False,
        materialize_master_grads: bool = True,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        for name, value in defaults.items():
            if value is not required and value < 0:
                raise ValueError(f"FusedSGD: {name} is {value}, but cannot be negative")
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("FusedSGD: nesterov needs a momentum above 0, and no dampening")
        super().__init__(params, {**defaults, "dampening": dampening, "nesterov": nesterov})
        self.wd_after_momentum = wd_after_momentum

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "wd_after_momentum": self.wd_after_momentum}

    def step(
        self,
        closure: Callable[[], Any] | None = None,
        grads: Given = None,
        output_params: Given = None,
        scale: float = 1.0,
        grad_norms: object = None,
    ) -> Any:
        """Takes a step with `grads` divided by `scale`, and copies the new parameters to `output_params`."""
        if grads is None or output_params is None:
            raise RuntimeError(
                "FusedSGD.step needs grads and output_params. Wrap it in this package's FP16_Optimizer, "
                "or use apex.optimizers.FusedSGD"
            )
        loss = None if closure is None else closure()

        for group, rows in zip(self.param_groups, self._rows(grads, output_params), strict=True):
            # The kernel only asks whether this is a parameter's first step, which starts its momentum.
            by_step = defaultdict(list)
            for row in rows:
                step = 2 if "momentum_buffer" in self.state[row["masters"]] else 1
                by_step[step].append({**row, "m": self._moment(row["masters"], "momentum_buffer")})

            for step, batch in by_step.items():
                step_rows(
                    KERNELS.sgd,
                    batch,
                    step=step,
                    lr=float(group["lr"]),
                    momentum=group["momentum"],
                    dampening=group["dampening"] if group["momentum"] else 0.0,
                    weight_decay=group["weight_decay"],
                    nesterov=bool(group.get("nesterov")),
                    decay_after_momentum=bool(self.wd_after_momentum),
                    loss_scale=float(scale),
                )
        return loss
