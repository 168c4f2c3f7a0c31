"""What each rank does to test `DistributedFusedAdam`. All ranks draw the same numbers, and use their own."""

import collections
import copy
import io
import pickle
import warnings

import pytest
import torch
import torch.distributed as dist
from contrib_references import BETAS, EPS, State, clipped
from machine import DEVICE, drawn
from torch.testing import assert_close

from apex.contrib.optimizers.distributed_fused_adam import DistributedFusedAdam

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
RATES = (0.1, 0.1, 0.2, 0.2)
CONTIGUOUS = {"contiguous_param_buffer": True, "contiguous_grad_buffer": True}
REMAINDERS = {"param_sync_dtype": BF16, "store_params": False, "store_param_remainders": True}


def alone():
    return dist.new_subgroups(1)[0]


class Run:
    """Trains parameters that span buckets and ranks, beside a reference that sees all ranks' gradients."""

    def __init__(self, model_dtype=F32, kind=DistributedFusedAdam, **options):
        values = [1 + torch.rand(shape) for shape in [(7,), (2, 3, 4, 5), (), (9, 31)]]
        values[1] = values[1].contiguous(memory_format=torch.channels_last)
        self.states = [State(it.to(DEVICE, model_dtype)) for it in values]
        self.params = [(it + dist.get_rank()).to(DEVICE, model_dtype).requires_grad_() for it in values]
        self.kind = kind
        self.restart(**options)

    def restart(self, **options):
        groups = [{"params": self.params[:2]}, {"params": self.params[2:], "lr": RATES[2]}]
        self.optimizer = self.kind(
            groups, lr=RATES[0], betas=BETAS, eps=EPS, weight_decay=0.1, bucket_cap_mb=2**-11, **options
        )

    def backward(self, scale=lambda loss: loss):
        """Returns the mean of the ranks' gradients, which are so coarse that no type rounds their sum."""
        group = self.optimizer.process_group
        grads = [(drawn(group.size(), *it.shape) * 8).round() / 8 for it in self.params]
        scale(
            sum((it * grad[group.rank()]).sum() for it, grad in zip(self.params, grads, strict=True))
        ).backward()
        return [it.mean(0) for it in grads]

    def follow(self, grads):
        for state, grad, rate in zip(self.states, grads, RATES, strict=True):
            state.p -= rate * state.update(grad, 0.1, self.optimizer.adam_w_mode)

    def train(self, steps=2):
        for _ in range(steps):
            self.optimizer.zero_grad()
            with self.optimizer.no_sync():
                first = self.backward()
            grads = [sum(it) for it in zip(first, self.backward(), self.backward(), strict=True)]
            self.optimizer.step()
            times = 1 if self.optimizer.average_grad_sync else self.optimizer.process_group_size
            self.follow([it * times for it in grads])
        return self

    def check(self, precision=F32, **tolerance):
        expected = [it.p.to(precision) for it in self.states]
        assert_close([it.to(precision) for it in self.params], expected, **tolerance)


def options_give_the_same_steps():
    for options in [
        {},
        {"adam_w_mode": False, "average_grad_sync": False, "overlap_grad_sync": False},
        {"store_params": False, "overlap_param_sync": True, "grad_sync_dtype": BF16},
        {"distributed_process_group": alone(), "redundant_process_group": dist.group.WORLD, **CONTIGUOUS},
        {"param_sync_dtype": torch.int64},
        {"param_sync_dtype": torch.int32, **CONTIGUOUS},
        {"capturable": True, "nccl_ub": True, **CONTIGUOUS},
    ]:
        Run(**options).train().check()
    Run(torch.float64, store_params=False).train().check()


def narrow_types_follow_float32():
    Run(F16, param_sync_dtype=F16, **CONTIGUOUS).train().check(F16)
    Run(BF16, **REMAINDERS).train().check(BF16)
    Run(BF16, dtype=F16, with_scaled_states=True, param_sync_dtype=torch.int32).train().check(BF16)

    # A step rounds a parameter below 4 by at most eps, and the moments' rounding adds less than that.
    for dtype in (F16, BF16):
        Run(dtype, dtype=dtype).train().check(rtol=0, atol=2 * 2 * torch.finfo(dtype).eps)

    # The leading byte of a float16 has two bits of its fraction.
    run = Run(F16, dtype=F16, param_sync_dtype=torch.uint8)
    masters = run.train(1).optimizer.state_dict()["state"][3]["param"]
    assert_close(run.params[3].cpu(), (masters.view(torch.int16) & -256).view(F16), rtol=0, atol=0)


def buckets_of_other_types_wait_for_each_other():
    run = Run(**CONTIGUOUS)
    run.optimizer.init_params_bucket(run.params[1::2], grad_sync_dtype=BF16)
    own = list(run.optimizer.state["buckets"])
    run.train().check()
    assert len(own) > 1
    assert all(it.grad_sync_dtype == BF16 and len(it.fragments) == 2 for it in own)
    assert run.optimizer.grad_buffer_view(run.params[0]).dtype == F32


def a_subclass_adds_gradients_to_the_buffer():
    class WithMainGrads(DistributedFusedAdam):
        def _make_post_backward_hook(self, param, param_group_id, param_id):
            def hook(*_):
                self.grad_buffer_view(param).add_(param.grad)
                param.grad = None
                with self._lock:
                    self._grad_copy(param)
                    self._try_start_bucket_grad_sync(params=[param])

            return hook

    run = Run(kind=WithMainGrads, **CONTIGUOUS)
    for _ in range(2):
        run.optimizer.zero_grad(set_to_none=True)
        run.follow(run.backward())
        run.optimizer.step()
    run.check()


def a_gradient_may_be_missing_on_one_rank():
    run = Run(overlap_grad_sync=False)
    run.optimizer.init_params()
    if dist.get_rank() == 0:
        run.params[3].sum().backward()
    run.optimizer.step()
    run.follow([0, 0, 0, 1 / dist.get_world_size()])
    run.check()


def scaling_and_clipping_apply_once():
    for capturable in (False, True):
        run = Run(F16, param_sync_dtype=F16, capturable=capturable)
        scaler = torch.amp.GradScaler(DEVICE, init_scale=16)
        for factor, max_norm in [(1, 0), (torch.inf if dist.get_rank() == 0 else torch.nan, 0), (1, 0.5)]:
            run.optimizer.zero_grad()
            grads = run.backward(lambda loss: scaler.scale(loss) * factor)  # noqa: B023
            if max_norm:
                run.optimizer.unscale_grads(grad_scaler=scaler)
                assert_close(
                    run.optimizer.clip_grad_norm(max_norm), torch.cat([it.view(-1) for it in grads]).norm()
                )
                assert_close(
                    run.optimizer.grad_norm(run.params[1:2], force=True), clipped(grads, 0.5)[1].norm()
                )
            scaler.step(run.optimizer)
            scaler.update()
            if factor == 1:
                run.follow(clipped(grads, max_norm))
            run.check(F16)
        assert (scaler.get_scale(), int(run.optimizer.state["step"])) == (8, 2)

    run.backward(scaler.scale)
    scaler.unscale_(run.optimizer)
    with pytest.raises(RuntimeError, match=r"Call optimizer\.unscale_grads"):
        scaler.step(run.optimizer)


def checkpoints_have_whole_tensors():
    for dtype, options in [(F32, {}), (F32, {"store_params": False}), (BF16, REMAINDERS)]:
        run = Run(dtype, **options).train()
        saved = run.optimizer.state_dict()
        state = {i: {"param": it.p, "exp_avg": it.m, "exp_avg_sq": it.v} for i, it in enumerate(run.states)}
        assert_close(saved["state"], {"step": 2, **state}, check_device=False)
        assert saved["format"] == 2
        settings = {"bias_correction": True, "betas": BETAS, "eps": EPS, "weight_decay": 0.1}
        assert saved["param_groups"][1] == {"params": [2, 3], "lr": 0.2, **settings}


def checkpoints_load_at_another_world_size():
    one = {"process_group": alone()}
    scaled = {"dtype": F16, "with_scaled_states": True, "param_sync_dtype": BF16}
    for dtype, before, form, after in [
        (F32, {}, {}, {**one, "capturable": True}),
        (F32, {**one, "capturable": True}, {}, CONTIGUOUS),
        (BF16, REMAINDERS, {}, {**one, **REMAINDERS}),
        (BF16, scaled, {}, {**one, **scaled}),
        (BF16, REMAINDERS, {"state_dict_format": 1}, one),
        (F32, {}, {"state_dict_format": 1, "gather_on_root": False}, {}),
    ]:
        run = Run(dtype)
        run.restart(**before)
        saved = [copy.deepcopy(run.train().optimizer.state_dict(**form))]
        if "gather_on_root" not in form:
            file = io.BytesIO()
            torch.save(saved, file)
            dist.broadcast_object_list(files := [file.getvalue()])
            saved = torch.load(io.BytesIO(files[0]), weights_only=True)

        run.restart(**after)
        run.optimizer.param_groups[0]["lr"] *= 100
        run.optimizer.load_state_dict(saved[0])
        run.train().check(dtype)


def bad_input_is_refused():
    for options, message in [
        ({"amsgrad": True}, "no AMSGrad"),
        ({"dtype": torch.float64}, "dtype is torch.float64"),
        ({"device": "meta"}, "device is meta"),
        ({"store_param_remainders": True}, "needs store_params=False"),
        ({"with_scaled_states": True}, "16 bits"),
    ]:
        with pytest.raises((RuntimeError, ValueError), match=message):
            Run(**options)
    with pytest.raises(RuntimeError, match="cannot be a view"):
        Run(F16, **CONTIGUOUS).train()

    optimizer = Run().optimizer
    with pytest.raises(ValueError, match="only the L2 norm"):
        optimizer.clip_grad_norm(1, norm_type=1)
    with pytest.raises(RuntimeError, match="not one of the optimizer's"):
        optimizer.grad_norm([drawn(3)])

    saved = optimizer.state_dict()
    saved["state"][3]["exp_avg"] = drawn(5)
    with pytest.raises(ValueError, match=r"no exp_avg of shape \[9, 31\] for parameter 3"):
        optimizer.load_state_dict(saved)
    with pytest.raises(pickle.UnpicklingError, match=r"cannot hold collections\.deque"):
        optimizer.load_state_dict({"state": {"buckets": collections.deque()}})


def only_wasteful_buckets_are_warned_of():
    with pytest.warns(UserWarning, match="Consider decreasing the bucket_cap_mb argument"):
        DistributedFusedAdam([drawn(1024)], bucket_cap_mb=2**-7).init_params()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        DistributedFusedAdam([drawn(1024)], bucket_cap_mb=2**-8).init_params()


SCENARIOS = [
    options_give_the_same_steps,
    narrow_types_follow_float32,
    buckets_of_other_types_wait_for_each_other,
    a_subclass_adds_gradients_to_the_buffer,
    a_gradient_may_be_missing_on_one_rank,
    scaling_and_clipping_apply_once,
    checkpoints_have_whole_tensors,
    checkpoints_load_at_another_world_size,
    bad_input_is_refused,
    only_wasteful_buckets_are_warned_of,
]
