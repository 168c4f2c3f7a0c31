"""What each rank does to test `DistributedFusedLAMB`. All ranks draw the same numbers, and use their own."""

import copy

import pytest
import torch
import torch.distributed as dist
from contrib_references import BETAS, EPS, State, clipped
from machine import DEVICE, drawn
from torch.testing import assert_close

from apex.contrib.optimizers.distributed_fused_lamb import DistributedFusedLAMB

F32, F16 = torch.float32, torch.float16
DECAYS = (0.1, 0.1, 0)


class Run:
    """Trains parameters that span chunks and ranks, beside a reference that sees all ranks' gradients."""

    def __init__(self, dtypes=(F32, F32, F32), **options):
        values = [drawn(7), drawn(2, 20, 5, 6).contiguous(memory_format=torch.channels_last), drawn(9, 31)]
        values = [it.to(dtype) for it, dtype in zip(values, dtypes, strict=True)]
        self.states = [State(it) for it in values]
        self.params = [(it + dist.get_rank()).requires_grad_() for it in values]
        self.scaler = torch.amp.GradScaler(DEVICE, init_scale=16)
        self.restart(**options)

    def restart(self, **options):
        groups = [{"params": self.params[:2]}, {"params": []}, {"params": self.params[2:], "weight_decay": 0}]
        self.options = {"max_grad_norm": 1, "dwu_group_size": dist.get_world_size(), **options}
        self.optimizer = DistributedFusedLAMB(
            groups, betas=BETAS, eps=EPS, weight_decay=0.1, dwu_num_blocks=2, dwu_num_chunks=2, **self.options
        )
        self.optimizer._lr = torch.tensor(0.1, device=DEVICE)

    def backward(self, factor):
        """Returns each rank's gradients, which are so coarse that no type rounds their sum."""
        grads = [(drawn(dist.get_world_size(), *it.shape) * 8).round() / 8 for it in self.params]
        loss = sum((it * grad[dist.get_rank()]).sum() for it, grad in zip(self.params, grads, strict=True))
        self.optimizer.set_global_scale(self.scaler.get_scale())
        self.optimizer._lazy_init_stage1()
        self.scaler.scale(loss * factor).backward()
        self.optimizer._lazy_init_stage2()
        return grads

    def step(self, factor=1):
        self.optimizer.set_is_accumulation_step(True)
        first = self.backward(1)
        self.optimizer.set_is_accumulation_step(False)
        grads = [a + b for a, b in zip(first, self.backward(factor), strict=True)]
        self.optimizer.complete_reductions()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return grads

    def train(self, steps=2):
        option = self.options.get
        max_norm = option("max_grad_norm")
        before, after = (0, max_norm) if option("clip_after_ar", True) else (max_norm, 0)
        for _ in range(steps):
            by_rank = [clipped(it, before) for it in zip(*self.step(), strict=True)]
            grads = clipped([torch.stack(it).mean(0) for it in zip(*by_rank, strict=True)], after)
            variant = {"decoupled": option("adam_w_mode", True), "averaging": option("grad_averaging", True)}
            for state, grad, decay in zip(self.states, grads, DECAYS, strict=True):
                state.lamb(grad, 0.1, decay, option("use_nvlamb"), **variant)
        return self

    def check(self):
        assert_close(self.params, [s.p.to(p.dtype) for s, p in zip(self.states, self.params, strict=True)])


def options_give_the_same_steps():
    for options in [
        {},
        {"clip_after_ar": False, "overlap_reductions": False, "fused_norm": True, "fuse_scale": True},
        {"clip_after_ar": False, "max_grad_norm": 0},
        {"use_nvlamb": True, "adam_w_mode": False, "grad_averaging": False},
        {"dwu_group_size": 1},
    ]:
        Run(**options).train().check()
    Run((F16, F16, F16)).train().check()
    Run((F16, F32, torch.bfloat16)).train().check()


def parameters_may_travel_in_eight_bits():
    run = Run((F16, F16, F16), e5m2_allgather=True).train()
    for param, state in zip(run.params, run.states, strict=True):
        assert_close(param, param.to(torch.float8_e5m2).half(), rtol=0, atol=0)
        assert_close(param.float(), state.p, rtol=2**-3, atol=2**-16)


def parameters_may_be_views_of_the_flat_buffer():
    run = Run((F16, F16, F16), set_param_views_to_flat_buffer=True)
    for param, offset in zip(run.params, (0, 64, 1280), strict=True):
        param.data = run.optimizer._new_params.as_strided(param.shape, param.stride(), offset).copy_(
            param.data
        )
    run.step(torch.inf)
    run.check()
    run.train().check()


def an_overflow_on_one_rank_skips_the_step():
    for clip_after_ar in (True, False):
        run = Run(clip_after_ar=clip_after_ar).train(1)
        run.step(torch.inf if dist.get_rank() == 0 else 1)
        assert (run.scaler.get_scale(), int(run.optimizer._overflow_buf), int(run.optimizer._step)) == (
            8,
            1,
            1,
        )
        run.train(1).check()


def checkpoints_have_apexs_layout():
    run = Run().train()
    saved = run.optimizer.state_dict()
    assert int(saved["step"]) == 2

    # The order is the reverse of the gradients' arrival. The first parameter is not padded.
    whole = torch.zeros(2048, device=DEVICE)
    whole[:7], whole[7:1207] = run.states[0].m, run.states[1].m.permute(0, 2, 3, 1).flatten()
    whole[1216:1495] = run.states[2].m.flatten()
    assert_close(saved["fp32_m"], whole.view(4, dist.get_world_size(), -1)[:, dist.get_rank()].flatten())


def checkpoints_load_at_another_group_size():
    world = dist.get_world_size()
    for before, after in [(world, world), (world, 1), (1, world)]:
        for is_from_apex in (False, True):
            run = Run(dwu_group_size=before).train()
            saved = copy.deepcopy(run.optimizer.state_dict())
            if is_from_apex:
                del saved["layout"]
                saved["fp32_p"].requires_grad_()
            if before != after:
                dist.all_gather_object(everyone := [None] * world, saved)
                saved = everyone[:before]

            run.restart(dwu_group_size=after)
            if is_from_apex:
                run.step(torch.inf)  # This makes the state before loading, and changes nothing.
            run.optimizer.load_state_dict(saved)
            run.train().check()
            assert not run.optimizer.state_dict()["fp32_p"].requires_grad


def bad_input_is_refused():
    with pytest.raises(NotImplementedError, match="skip_allgather=False"):
        Run(skip_allgather=True)
    with pytest.raises(ValueError, match="dwu_group_size is 3"):
        Run(dwu_group_size=3)

    optimizer = DistributedFusedLAMB([drawn(5).requires_grad_()])
    with pytest.warns(UserWarning, match="`_lr`"), pytest.raises(RuntimeError, match="set_global_scale"):
        optimizer.step()

    optimizer = Run().train(1).optimizer
    saved = optimizer.state_dict()
    with pytest.raises(ValueError, match="list of all shards"):
        optimizer.load_state_dict({**saved, "layout": {**saved["layout"], "ranks": 4}})
    del saved["layout"]
    with pytest.raises(ValueError, match="does not fit"):
        optimizer.load_state_dict({**saved, "fp32_p": torch.ones_like(saved["fp32_p"])})


SCENARIOS = [
    options_give_the_same_steps,
    parameters_may_travel_in_eight_bits,
    parameters_may_be_views_of_the_flat_buffer,
    an_overflow_on_one_rank_skips_the_step,
    checkpoints_have_apexs_layout,
    checkpoints_load_at_another_group_size,
    bad_input_is_refused,
]
