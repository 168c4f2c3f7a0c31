"""What all optimizers share: their buckets, clipping, loss scaling and checkpoints."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, overload

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.optim.optimizer import ParamsT

from kiln import _native
from kiln._arrays import library_of
from kiln._errors import ArgumentError, ArgumentTypeError, Error, NoMemoryOfItsOwn, blamed_on
from kiln._lists import Counters
from kiln.torch._buckets import Bucket, State
from kiln.torch._clipping import total_norm
from kiln.torch._shards import Placement, local, refuse_flattened
from kiln.torch._tensors import mark_written

Group = dict[str, Any]

_TYPES = (torch.float32, torch.float16, torch.bfloat16)


class _Saved:
    """Hides a saved state from PyTorch's `load_state_dict`, which would round it to its parameter's type."""

    def __init__(self, state: State) -> None:
        self.state = state


class BucketOptimizer(torch.optim.Optimizer):
    """Steps its parameters with one operation for each bucket."""

    _step_supports_amp_scaling = True
    _numbers: ClassVar[Mapping[str, torch.dtype]] = {"step": torch.int32}
    _needs_tensor_norms: ClassVar[bool] = False
    _spoils_graphs: ClassVar[bool] = True
    """Whether a backward pass raises if it needs a parameter from before a step."""

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        super().__init__(params, defaults)
        for group in self.param_groups:
            self._check(group)
        self._forget_buckets()

    def _lists(self, group: Group) -> Mapping[str, str]:
        """Returns the key in a parameter's state for each of the operation's lists."""
        raise NotImplementedError

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        """Runs the operation with these arguments, and with the optimizer's own settings."""
        raise NotImplementedError

    def _first_value(self, group: Group) -> float:
        """Returns what the elements of a new state start at."""
        return 0.0

    def _state_type(self, param: Tensor) -> torch.dtype:
        return torch.float32

    def _max_norm(self, group: Group) -> float:
        """Returns the norm of all gradients at which those of this group are clipped, or 0."""
        return 0.0

    def _master_types(self, group: Group) -> Collection[torch.dtype]:
        """Returns the types of the parameters that get a float32 master."""
        return ()

    def _shared_arguments(self, group: Group) -> dict[str, Any]:
        """Returns further arguments for `_update`."""
        return {}

    def _begin_step(self, skip: Tensor | None) -> None:
        """Is called before the buckets take a step, which they leave out if `skip` is 1."""

    def _check(self, group: Group) -> None:
        name = type(self).__name__
        if len(set(group["params"])) < len(group["params"]):
            raise ArgumentError(f"{name}: params has one parameter twice")
        for key in self.defaults:
            if isinstance(group[key], int | float) and not group[key] >= 0:
                raise ArgumentError(f"{name}: {key} is {group[key]}, but must not be negative")
        if not all(isinstance(it, Tensor) or 0 <= it < 1 for it in group.get("betas", ())):
            raise ArgumentError(f"{name}: betas is {group['betas']}, but each must be at least 0 and under 1")

    @overload
    def step(self, closure: None = None) -> None: ...

    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    @_disable_dynamo
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Takes a step for each parameter that has a gradient."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()

        had_gradients = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)  # `no_grad` would take as long as a launch.
        try:
            if not self._are_buckets_current():
                self._make_buckets()
            if _is_capturing():  # The graph may outlive these buckets, and goes on counting in them.
                vars(self).setdefault("_captured", []).append(self._buckets)
            self._step_buckets()
        except Error:
            self._addresses = b""  # The next step looks at every parameter and state again.
            raise
        finally:
            torch._C._set_grad_enabled(had_gradients)
            for _, bucket in self._buckets:
                bucket.grads.clear()  # Otherwise `zero_grad` would free nothing.
        return loss

    def _step_buckets(self) -> None:
        work = [(group, it, params) for group, it in self._buckets if (params := it.take_gradients())]
        norm = None
        if any(self._max_norm(group) for group, _, _ in work):
            norm = total_norm((it.placement, it.present_gradients()) for _, it, _ in work)

        # A `GradScaler` sets these attributes for the time of a step.
        loss_scale, found_inf = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        skip = None if found_inf is None else torch.as_tensor(found_inf).ne(0).int()

        self._begin_step(skip)
        for group, bucket, params in work:
            device, max_norm = bucket.placement.device, self._max_norm(group)
            counters = {"step": Counters(bucket.numbers["step"])} if "step" in bucket.numbers else {}
            bucket.refresh_masters()
            self._update(
                bucket,
                group,
                grads=bucket.grads,
                params=bucket.params,
                **bucket.lists,
                **counters,
                **self._shared_arguments(group),
                lr=_rate(group["lr"], device),
                weight_decay=setting(group["weight_decay"], device),
                loss_scale=None if loss_scale is None else loss_scale.to(device),
                max_norm=max_norm,
                norm=norm.to(device) if norm is not None and max_norm else None,
                skip=None if skip is None else skip.to(device),
            )
            if self._spoils_graphs:
                mark_written(params)
            bucket.note_step()

    def _forget_buckets(self) -> None:
        self._buckets: list[tuple[Group, Bucket]] = []
        self._stateless: list[Tensor] = []
        self._addresses = b""
        self._shapes: list[object] = []

    def _list_addresses(self) -> bytes:
        """Identifies all that the buckets were made from. Programs replace any of that between steps."""
        params = (group["params"] for group in self.param_groups)
        return _native.addresses_in(containers=(self.param_groups, *params, self.state, *self.state.values()))

    def _list_shapes(self) -> list[object]:
        return [
            (self._lists(it), self._master_types(it), bool(self._max_norm(it))) for it in self.param_groups
        ]

    def _are_buckets_current(self) -> bool:
        return (
            self._shapes == self._list_shapes()
            and self._addresses == self._list_addresses()
            and all(it.grad is None for it in self._stateless)
            and not any(it.has_moved() for _, it in self._buckets)
        )

    def _make_buckets(self) -> None:
        if _is_capturing():
            raise Error("take a step before capturing one, or each replay would reset the optimizer's state")

        self._forget_buckets()
        placed: list[tuple[Group, dict[Placement, list[Tensor]]]] = []
        for group_index, group in enumerate(self.param_groups):
            self._check(group | {"lr": 0})
            placed.append((group, defaultdict(list)))
            for index, param in enumerate(group["params"]):
                if param.grad is None and not self.state.get(param):
                    self._stateless.append(param)
                else:
                    self._check_parameter(f"param_groups[{group_index}]['params'][{index}]", param, group)
                    placed[-1][1][Placement.of(param)].append(param)

        self._buckets = [
            (group, self._make_bucket(group, *it)) for group, each in placed for it in each.items()
        ]
        self._addresses, self._shapes = self._list_addresses(), self._list_shapes()

    def _check_parameter(self, place: str, param: Tensor, group: Group) -> None:
        name = type(self).__name__
        if self._needs_tensor_norms or self._max_norm(group):
            refuse_flattened(name if self._needs_tensor_norms else "max_grad_norm", param)
        if param.dtype not in _TYPES:
            raise ArgumentTypeError(
                f"{name}: {place} has the dtype {param.dtype}, but must have float32, float16 or bfloat16"
            )
        if param.grad is not None and param.grad.is_sparse:
            raise ArgumentTypeError(f"{name}: {place} has a sparse gradient, but must have a dense one")

        library = library_of(type(local(param)))
        assert library is not None
        try:
            library.gpu_of(local(param))
        except NoMemoryOfItsOwn:
            pass  # The dispatcher takes it.
        except ArgumentError as error:
            raise blamed_on(f"{name}: {place}", error) from None

    def _make_bucket(self, group: Group, placement: Placement, params: list[Tensor]) -> Bucket:
        lists = dict(self._lists(group))
        has_masters = placement.dtype in self._master_types(group)
        for param in params:
            state = self.state[param]

            # PyTorch's SGD saves no step, and a kernel would start a state anew at step 1.
            is_whole = all(state.get(key) is not None for key in lists.values())
            if lists and not is_whole:
                state.pop("step", None)
            for key in self._numbers:
                state.setdefault(key, int(key == "step" and bool(lists) and is_whole))

            for key in lists.values():
                state[key] = _laid_out_like(
                    param, state.get(key), self._first_value(group), self._state_type(param)
                )
            if has_masters:
                state["master"] = _laid_out_like(param, state.get("master", param), 0, torch.float32)
            else:
                state.pop("master", None)

        lists |= {"masters": "master"} if has_masters else {}
        return Bucket(placement, params, [self.state[it] for it in params], lists, self._numbers)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads a state of this optimizer or of PyTorch's of the same name, and rounds nothing."""

        def hide(_: torch.optim.Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
            return saved | {"state": {key: _Saved(it) for key, it in saved["state"].items()}}

        with self.register_load_state_dict_pre_hook(hide):
            super().load_state_dict(state_dict)

    def __setstate__(self, members: dict[str, Any]) -> None:
        super().__setstate__(members)
        self._forget_buckets()
        for param, it in self.state.items():
            if isinstance(it, _Saved):
                self.state[param] = _moved_to(param, it.state) if isinstance(param, Tensor) else it.state
        for group in self.param_groups:
            group.update(self.defaults | group)


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def setting(value: Tensor | float, device: torch.device) -> Tensor | float:
    """Returns a setting as an operation takes it. A graph reads one on the GPU anew at each replay."""
    if type(value) is not float and isinstance(value, Tensor) and value.device.type == device.type:
        return value.to(device, torch.float32)
    return float(value)


def _rate(lr: Tensor | float, device: torch.device) -> Tensor | float:
    """A schedule may end a little below 0, which an operation takes only from the GPU."""
    rate = setting(lr, device)
    if isinstance(rate, float) and rate < 0:
        return torch.full((), rate, dtype=torch.float32, device=device)
    return rate


def _moved_to(param: Tensor, state: State) -> State:
    return {key: it.to(param.device) if isinstance(it, Tensor) else it for key, it in state.items()}


def _laid_out_like(param: Tensor, tensor: Tensor | None, fill: float, dtype: torch.dtype) -> Tensor:
    """Returns a tensor of the state as `dtype` in the parameter's layout, so that no step has to copy it."""
    if tensor is None:
        return torch.full_like(param, fill, dtype=dtype)
    if tensor.shape != param.shape:
        raise ArgumentError(
            f"a state has the shape {list(tensor.shape)}, but its parameter has {list(param.shape)}"
        )
    if (tensor.dtype, tensor.device, tensor.stride()) == (dtype, param.device, param.stride()):
        return tensor
    return torch.empty_like(param, dtype=dtype).copy_(tensor)
