"""Automatic sparsity: gives a model's weights masks, and has its optimizer respect them."""

import types
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .permutation_lib import Permutation, SparseParameter
from .sparse_masklib import create_mask

_LayerTypes = Sequence[type[nn.Module]]

_WEIGHT_NAMES: Mapping[type, Sequence[str]] = {
    **dict.fromkeys([nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d], ("weight",)),
    nn.MultiheadAttention: ("q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_weight"),
}


def eligible_modules(
    model: nn.Module,
    whitelist_layer_types: tuple[type[nn.Module], ...],
    allowed_layer_names: Collection[str] | None,
    disallowed_layer_names: Collection[str],
) -> list[tuple[str, nn.Module]]:
    return [
        (name, module)
        for name, module in model.named_modules()
        if isinstance(module, whitelist_layer_types)
        and name not in disallowed_layer_names
        and (allowed_layer_names is None or name in allowed_layer_names)
    ]


def _weight_names(layer_type: type, known: Mapping[type, Sequence[str]]) -> Sequence[str]:
    for base in layer_type.__mro__:
        if base in known:
            return known[base]
    raise ValueError(
        f"ASP does not know the weights of {layer_type.__name__}: name them in custom_layer_dict"
    )


def _has_prunable_shape(weight: torch.Tensor) -> bool:
    """Follows Apex, which asks for whole tensor core tiles in two types only, so that checkpoints agree."""
    outputs, inputs = map(int, torch.atleast_2d(weight).shape[:2])
    if weight.dtype in (torch.float32, torch.float16):
        return outputs % 8 == 0 and inputs % 16 == 0
    return inputs % 4 == 0


@dataclass
class _MaskedWeight:
    """Looks its tensors up at each use, because moving or loading a model can replace them."""

    module_name: str
    module: nn.Module
    name: str

    def __str__(self) -> str:
        return f"{self.module_name}::{self.name}"

    def buffer_name(self, kind: str) -> str:
        return f"__{self.name.rpartition('.')[2]}_mma_{kind}"

    @property
    def weight(self) -> torch.Tensor:
        return self.module.get_parameter(self.name)

    @property
    def mask(self) -> torch.Tensor:
        return self.module.get_buffer(self.buffer_name("mask"))

    @property
    def pruned(self) -> torch.Tensor | None:
        """Holds the values that the mask removed, if they are to be restored later."""
        return getattr(self.module, self.buffer_name("pruned_p"), None)

    def is_sparse(self) -> bool:
        return not self.mask.all()

    def add_buffers(self, keeps_pruned: bool) -> None:
        self.module.register_buffer(self.buffer_name("mask"), torch.ones_like(self.weight, dtype=torch.bool))
        if keeps_pruned:
            self.module.register_buffer(
                self.buffer_name("pruned_p"), torch.zeros_like(self.weight, device="cpu")
            )

    def prune(self, mask: torch.Tensor) -> None:
        if mask.shape != self.mask.shape:
            raise ValueError(
                f"the mask for {self} has the shape {mask.shape}, but must have {self.mask.shape}"
            )
        self.mask.copy_(mask)
        if self.pruned is not None:
            self.pruned.copy_(self.weight * ~self.mask)
        self.weight.mul_(self.mask)

    def restore(self) -> None:
        if self.pruned is None:
            raise RuntimeError(
                f"the pruned values of {self} are gone: pass allow_recompute_mask=True to keep them"
            )
        self.weight.add_(self.pruned.to(self.weight.device))
        self.pruned.zero_()
        self.mask.fill_(True)


class ASP:
    """Prunes one model for each process, as Apex does."""

    __model: nn.Module | None = None
    __optimizer: torch.optim.Optimizer | None = None
    __sparse_parameters: list[_MaskedWeight] = []
    __calculate_mask: str | Callable[[torch.Tensor], torch.Tensor] = "m4n2_1d"
    __verbosity = 0
    __allow_permutation = True
    __save_permutation_graph = False
    __permutation_output_dir = "."

    @classmethod
    def init_model_for_pruning(
        cls,
        model: nn.Module,
        mask_calculator: str | Callable[[torch.Tensor], torch.Tensor] = "m4n2_1d",
        verbosity: int = 3,
        whitelist: _LayerTypes = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.MultiheadAttention),
        allowed_layer_names: Collection[str] | None = None,
        disallowed_layer_names: Collection[str] = (),
        allow_recompute_mask: bool = False,
        custom_layer_dict: Mapping[type, Sequence[str]] | None = None,
        allow_permutation: bool = True,
    ) -> None:
        """Adds masks of ones to the model. Call it before loading a checkpoint that has masks.

        Args:
            mask_calculator: A pattern of `create_mask`, or a function from a weight to its mask.
            verbosity: 1 prints the weights that are skipped, 2 also those that are pruned, 3 everything.
            whitelist: The types of layer to prune.
            allow_recompute_mask: Keeps the pruned values on the CPU, so that they can be restored.
            custom_layer_dict: More types of layer to prune, each with the names of its weights.
            allow_permutation: Reorders channels before pruning, so that more magnitude is kept.
        """
        if cls.__model is not None:
            raise RuntimeError("ASP has been initialized already, and takes only one model")

        known = {**_WEIGHT_NAMES, **(custom_layer_dict or {})}
        layer_types = (*whitelist, *(custom_layer_dict or {}))
        for layer_type in layer_types:
            _weight_names(layer_type, known)

        cls.__model, cls.__sparse_parameters = model, []
        cls.__calculate_mask = mask_calculator
        cls.__verbosity = verbosity
        cls.__allow_permutation = allow_permutation

        for layer, module in eligible_modules(
            model, layer_types, allowed_layer_names, disallowed_layer_names
        ):
            for name, weight in module.named_parameters():
                if name not in _weight_names(type(module), known) or not weight.requires_grad:
                    continue
                masked = _MaskedWeight(layer, module, name)
                if _has_prunable_shape(weight):
                    masked.add_buffers(allow_recompute_mask)
                    cls.__sparse_parameters.append(masked)
                    cls.__report(3, f"{masked} of {tuple(weight.shape)} will be pruned.")
                else:
                    cls.__report(1, f"{masked} stays dense: {tuple(weight.shape)} does not fit tensor cores.")

    @classmethod
    def already_init_asp_model(cls) -> bool:
        return cls.__model is not None

    @classmethod
    def init_optimizer_for_pruning(cls, optimizer: torch.optim.Optimizer) -> None:
        """Makes `optimizer.step` mask the gradients before the update, and the weights after it."""
        cls.__initialized_model()
        if cls.__optimizer is not None:
            raise RuntimeError("ASP has initialized an optimizer already, and takes only one")
        cls.__optimizer = optimizer
        dense_step = optimizer.step

        def step(_: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> Any:
            masked = [(it.weight, it.mask) for it in cls.__sparse_parameters]
            with torch.no_grad():
                for weight, mask in masked:
                    if weight.grad is not None:
                        weight.grad.mul_(mask)
            result = dense_step(*args, **kwargs)
            with torch.no_grad():
                for weight, mask in masked:
                    weight.mul_(mask)
            return result

        # A learning rate scheduler marks the step that it has wrapped, and warns if the mark is lost.
        vars(step).update(getattr(dense_step, "__dict__", {}))
        # A scheduler that is made later needs a bound method.
        optimizer.step = types.MethodType(step, optimizer)  # type: ignore[method-assign]

    @classmethod
    @torch.no_grad()
    def compute_sparse_masks(cls) -> None:
        """Permutes the channels if that is allowed, then computes the masks and applies them."""
        model = cls.__initialized_model()
        if cls.__allow_permutation:
            cls.__permute(model)

        calculator = cls.__calculate_mask
        for it in cls.__sparse_parameters:
            if it.is_sparse():
                it.restore()
            it.prune(
                create_mask(it.weight, calculator) if isinstance(calculator, str) else calculator(it.weight)
            )
            if cls.__verbosity >= 2:
                cls.__report(2, f"{it} is {1 - int(it.mask.sum()) / it.mask.numel():.2%} sparse.")

    @classmethod
    @torch.no_grad()
    def restore_pruned_weights(cls) -> None:
        """Makes the weights dense again, which needs `allow_recompute_mask`."""
        for it in cls.__sparse_parameters:
            if it.is_sparse():
                it.restore()
                cls.__report(2, f"{it} is dense again.")

    @classmethod
    def is_sparsity_enabled(cls) -> bool:
        """Tells whether the masks prune, as they may after a checkpoint has been loaded."""
        dense = [it for it in cls.__sparse_parameters if not it.is_sparse()]
        if 0 < len(dense) < len(cls.__sparse_parameters):
            raise RuntimeError(
                f"the model's sparsity is inconsistent: {dense[0]} is dense, but others are not"
            )
        return len(dense) < len(cls.__sparse_parameters)

    @classmethod
    def prune_trained_model(cls, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Prunes a trained model to 2:4, and prepares its optimizer for fine-tuning."""
        cls.init_model_for_pruning(
            model, verbosity=2, whitelist=[nn.Linear, nn.Conv2d, nn.MultiheadAttention]
        )
        cls.init_optimizer_for_pruning(optimizer)
        cls.compute_sparse_masks()

    @classmethod
    def set_permutation_saving_params(
        cls,
        allow_permutation: bool = True,
        save_permutation_graph: bool = False,
        permutation_output_dir: str = ".",
    ) -> None:
        """Turns the permutation on or off, and chooses whether and where it is described in JSON."""
        cls.__allow_permutation = allow_permutation
        cls.__save_permutation_graph = save_permutation_graph
        cls.__permutation_output_dir = permutation_output_dir

    @classmethod
    def __initialized_model(cls) -> nn.Module:
        if cls.__model is None:
            raise RuntimeError("ASP has no model yet: call ASP.init_model_for_pruning first")
        return cls.__model

    @classmethod
    def __permute(cls, model: nn.Module) -> None:
        sparse: list[SparseParameter] = [
            (it.module_name, it.module, it.name, it.weight, it.mask, it.pruned)
            for it in cls.__sparse_parameters
        ]
        Permutation.set_permutation_params_from_asp(model, sparse, [], cls.__verbosity - 1)
        Permutation.set_optimizer(cls.__optimizer)
        path = Path(cls.__permutation_output_dir, "model_offline_permutation_graph.json")
        Permutation.permute_model(model, cls.__save_permutation_graph, str(path))

    @classmethod
    def __report(cls, verbosity: int, message: str) -> None:
        if cls.__verbosity >= verbosity:
            print(f"[ASP] {message}")
