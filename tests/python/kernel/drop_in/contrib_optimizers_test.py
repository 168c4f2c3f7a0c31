"""The deprecated optimizers follow their formulas, and resume from checkpoints with Apex's keys."""

import copy

import pytest
import torch
from contrib_references import BETAS, EPS, State, clipped, drawn_like
from machine import drawn
from torch.testing import assert_close

from apex.contrib.optimizers import FP16_Optimizer, FusedAdam, FusedLAMB, FusedSGD


def parameters(*dtypes):
    return [drawn(3, 5 + index, dtype=it).requires_grad_() for index, it in enumerate(dtypes)]


def backward(wrapper, params, grads):
    wrapper.zero_grad()
    wrapper.backward(sum((param.float() * grad).sum() for param, grad in zip(params, grads, strict=True)))


@pytest.mark.parametrize(("eps_inside", "max_norm"), [(False, 0), (True, 0.5)])
def test_adam_counts_steps_for_each_parameter(eps_inside, max_norm):
    params = parameters(torch.float32, torch.float32)
    states = [State(it) for it in params]
    optimizer = FusedAdam(params, 0.1, True, BETAS, EPS, eps_inside, 0.2, max_norm, use_mt=True)
    for count in (1, 2, 2):
        grads = drawn_like(params[:count])
        for param, grad in zip(params, grads, strict=False):
            param.grad = grad * 8
        optimizer.step(scale=8)
        for state, grad in zip(states, clipped(grads, max_norm), strict=False):
            state.older_adam(grad, 0.1, 0.2, eps_inside)

    assert_close(params, [it.p for it in states])
    saved = optimizer.state_dict()["state"]
    assert_close(
        saved, {i: {"step": it.step, "exp_avg": it.m, "exp_avg_sq": it.v} for i, it in enumerate(states)}
    )


@pytest.mark.parametrize("options", [{}, {"nesterov": True}, {"dampening": 0.25}])
def test_wrapped_sgd_updates_a_model_of_mixed_types(options):
    params = parameters(torch.float16, torch.float32)
    masters = [it.detach().float().clone() for it in params]
    settings = {"lr": 0.1, "momentum": 0.5, "weight_decay": 0.1, **options}
    wrapper, reference = (
        FP16_Optimizer(FusedSGD(params, **settings), 4.0),
        torch.optim.SGD(masters, **settings),
    )
    for _ in range(3):
        grads = drawn_like(params)
        backward(wrapper, params, grads)
        wrapper.step()
        for master, grad in zip(masters, grads, strict=True):
            master.grad = grad.float()
        reference.step()

    assert_close(wrapper.fp32_groups, [masters])
    assert_close(params, [masters[0].half(), masters[1]])


def test_wrapper_skips_an_overflow_and_resumes():
    def wrapped(params):
        groups = [{"params": []}, {"params": params}]
        adam = FusedAdam(groups, 0.1, betas=BETAS, eps=EPS, max_grad_norm=0.01)
        return FP16_Optimizer(adam, dynamic_loss_scale=True, verbose=False)

    params = parameters(torch.float16)
    state, wrapper, scales = State(params[0]), wrapped(params), []
    wrapper.scale_window = 2
    for size in (100, 2**-6, 2**-6, 2**-6):
        grad = drawn_like(params)[0] * size
        backward(wrapper, params, [grad])
        wrapper.step()
        if size < 1:
            state.older_adam(*clipped([grad.float()], 0.01), 0.1, 0)
        scales.append(wrapper.cur_scale)

        saved = copy.deepcopy(wrapper.state_dict())
        wrapper = wrapped(params)
        wrapper.load_state_dict(saved)

    assert scales == [2**15, 2**15, 2**16, 2**16]
    assert_close(saved.pop("fp32_groups"), [[], [state.p]])
    assert saved.pop("optimizer_state_dict")["state"][0]["step"] == 3
    numbers = {
        "cur_scale": 2**16,
        "cur_iter": 4,
        "last_overflow_iter": 0,
        "scale_factor": 2,
        "scale_window": 2,
    }
    assert saved == {"dynamic_loss_scale": True, **numbers}


@pytest.mark.parametrize("usual", [True, False])
def test_lamb_clips_all_groups_together(usual):
    params = parameters(torch.float32, torch.float32)
    states = [State(it) for it in params]
    groups = [{"params": params[:1]}, {"params": params[1:], "weight_decay": 0}]
    optimizer = FusedLAMB(groups, 0.1, betas=BETAS, eps=EPS, adam_w_mode=usual, grad_averaging=usual)
    for _ in range(3):
        params[0].grad, params[1].grad = grads = drawn_like(params)
        optimizer.step()
        optimizer.zero_grad()
        for state, grad, decay in zip(states, clipped(grads, 1), (0.01, 0), strict=True):
            state.lamb(grad, 0.1, decay, decoupled=usual, averaging=usual)

    assert_close(params, [it.p for it in states])
    assert [it["step"] for it in optimizer.param_groups] == [3, 3]
    assert params[0].grad is None


def test_loading_keeps_moments_in_float32():
    params = parameters(torch.float16)
    (params[0].grad,) = drawn_like(params)
    first, second = FusedLAMB(params), FusedLAMB(params)
    first.step()
    second.load_state_dict(first.state_dict())
    assert second.state[params[0]]["exp_avg_sq"].dtype == torch.float32
    assert_close(second.state[params[0]], first.state[params[0]], rtol=0, atol=0)


def test_bad_input_is_refused():
    params = parameters(torch.float32)
    for kind in (FusedAdam, FusedLAMB):
        with pytest.raises(RuntimeError, match="no AMSGrad"):
            kind(params, amsgrad=True)
    with pytest.raises(ValueError, match="momentum is -1"):
        FusedSGD(params, 0.1, -1)
    with pytest.raises(RuntimeError, match="FP16_Optimizer"):
        FusedSGD(params, 0.1).step()
    with pytest.raises(ValueError, match=r"grads has \[2\] tensors, but the groups have \[1\]"):
        FusedAdam(params).step(grads=drawn_like(params * 2))
    with pytest.raises(RuntimeError, match="sparse"):
        FusedAdam(params).step(grads=[params[0].detach().to_sparse()])
