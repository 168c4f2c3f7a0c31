import copy
import io

import pytest
import torch
from machine import DEVICE, drawn, integers, needs_gpu
from optimizers_test import give_gradients, parameters, params_of, step
from torch import nn
from torch.testing import assert_close

import amp_C
import apex_C
import kiln.torch as kt
from apex import optimizers
from apex.contrib.clip_grad import clip_grad_norm_
from apex.multi_tensor_apply import multi_tensor_applier

TWINS = [
    (optimizers.FusedAdam, {}, torch.optim.AdamW, {}),
    (optimizers.FusedAdam, {"adam_w_mode": False, "capturable": True}, torch.optim.Adam, {}),
    (
        optimizers.FusedSGD,
        {"momentum": 0.9, "dampening": 0.1},
        torch.optim.SGD,
        {"momentum": 0.9, "dampening": 0.1},
    ),
    (optimizers.FusedAdagrad, {}, torch.optim.Adagrad, {}),
    (optimizers.FusedLAMB, {}, kt.LAMB, {}),
    (optimizers.FusedMixedPrecisionLamb, {"use_nvlamb": True}, kt.LAMB, {"always_adapt": True}),
    (optimizers.FusedNovoGrad, {"reg_inside_moment": True}, kt.NovoGrad, {"decoupled_weight_decay": False}),
]
every_twin = pytest.mark.parametrize(("kind", "settings", "twin", "twin_settings"), TWINS)
every_optimizer = pytest.mark.parametrize(("kind", "settings"), [it[:2] for it in TWINS])


def make(kind, params, **settings):
    groups = [{"params": params[:3]}, {"params": params[3:], "lr": 0.03}, {"params": []}]
    return kind(groups, lr=0.1, weight_decay=0.1, **settings)


def saved_and_read(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, map_location="cpu", weights_only=True)


@every_twin
def test_follows_its_twin(kind, settings, twin, twin_settings):
    ours = make(kind, parameters(), **settings)
    theirs = make(twin, copy.deepcopy(params_of(ours)), **twin_settings)
    for _ in range(4):
        step(ours, theirs)
    assert_close(params_of(ours), params_of(theirs))


@pytest.mark.parametrize(
    ("kind", "state_keys", "group_keys"),
    [
        (optimizers.FusedAdam, "exp_avg exp_avg_sq", "bias_correction betas eps step"),
        (optimizers.FusedSGD, "momentum_buffer", "momentum dampening nesterov"),
        (optimizers.FusedAdagrad, "sum", "eps"),
        (
            optimizers.FusedLAMB,
            "exp_avg exp_avg_sq",
            "bias_correction betas eps step grad_averaging max_grad_norm",
        ),
        (
            optimizers.FusedNovoGrad,
            "exp_avg",
            "bias_correction betas eps step grad_averaging norm_type init_zero exp_avg_sq",
        ),
    ],
)
def test_a_checkpoint_has_apexs_keys(kind, state_keys, group_keys):
    optimizer = make(kind, parameters(), **{"momentum": 0.9} if kind is optimizers.FusedSGD else {})
    step(optimizer)
    saved = optimizer.state_dict()
    assert set(saved["state"][0]) == set(state_keys.split())
    assert set(saved["param_groups"][0]) - {"differentiable"} == {
        "params",
        "lr",
        "weight_decay",
        *group_keys.split(),
    }
    assert type(saved["param_groups"][0].get("step", 1)) is int


@every_optimizer
def test_a_checkpoint_and_a_copy_go_on_bit_for_bit(kind, settings):
    optimizer = make(kind, [*parameters(torch.bfloat16)[:2], *parameters()[2:]], **settings)
    for _ in range(2):
        step(optimizer)
    loaded = make(kind, copy.deepcopy(params_of(optimizer)), **settings)
    loaded.load_state_dict(saved_and_read(optimizer.state_dict()))
    others = loaded, copy.deepcopy(optimizer)

    step(optimizer, *others)
    for other in others:
        assert_close(params_of(other), params_of(optimizer), rtol=0, atol=0)


@pytest.mark.parametrize("capturable", [False, True])
def test_resumes_from_pytorchs_adamw_and_follows_a_schedule_below_zero(capturable):
    theirs = make(torch.optim.AdamW, parameters())
    for _ in range(3):
        step(theirs)
    ours = make(optimizers.FusedAdam, copy.deepcopy(params_of(theirs)), capturable=capturable)
    ours.load_state_dict(saved_and_read(theirs.state_dict()))
    ours.param_groups[0]["lr"] = theirs.param_groups[0]["lr"] = -0.01
    step(ours, theirs)
    assert_close(params_of(ours), params_of(theirs))


def test_a_graph_outlives_a_step_as_with_apex():
    optimizer = optimizers.FusedSGD(parameters(), 0.1)
    loss = params_of(optimizer)[0].square().sum()
    step(optimizer)
    assert_close(torch.autograd.grad(loss, params_of(optimizer)[0])[0], 2 * params_of(optimizer)[0])


def test_resumes_from_state_in_the_parameters_type():
    param = nn.Parameter(torch.ones(4, dtype=torch.float16, device=DEVICE))
    optimizer = optimizers.FusedLAMB(
        [param], lr=0.25, betas=(0.5, 0.5), bias_correction=False, max_grad_norm=0
    )
    state = {"exp_avg": torch.full((4,), 3.0).half(), "exp_avg_sq": torch.ones(4).half()}
    group = optimizer.state_dict()["param_groups"][0] | {"step": 7, "weight_decay": 0}
    optimizer.load_state_dict({"state": {0: state}, "param_groups": [group]})

    param.grad = torch.ones_like(param)
    optimizer.step()
    assert (param.tolist(), optimizer.param_groups[0]["step"]) == ([0.5] * 4, 8)
    assert optimizer.state[param]["exp_avg"].dtype == torch.float32


def test_masters_keep_what_rounding_to_nearest_drops():
    params = [nn.Parameter(torch.ones(64, dtype=torch.bfloat16, device=DEVICE)) for _ in range(2)]
    plain = optimizers.FusedAdam(params[:1], lr=2**-10)
    mastered = optimizers.FusedAdam(params[1:], lr=2**-10, capturable=True, master_weights=True)
    assert mastered.param_groups_master[0]["params"][0].dtype == torch.float32
    for _ in range(4):
        params[0].grad = params[1].grad = torch.ones_like(params[0])
        plain.step()
        mastered.step()
    assert [it.unique().tolist() for it in params] == [[1], [1 - 2**-8]]
    assert mastered.state_dict()["state"][0]["master"] is mastered.param_groups_master[0]["params"][0]


def test_sgd_in_float16_rounds_as_pytorch_does():
    params = parameters(torch.float16)
    ours, theirs = (
        optimizers.FusedSGD(params, 0.25, 0.125),
        torch.optim.SGD(copy.deepcopy(params), 0.25, 0.125),
    )
    for _ in range(4):
        step(ours, theirs)
    assert_close(params_of(ours), params_of(theirs), rtol=0, atol=0)


class AdamThatNamesTheScaler(optimizers.FusedAdam):
    def step(self, closure=None, grad_scaler=None):
        return super().step(closure, None, None, None, None, grad_scaler)


@pytest.mark.filterwarnings("ignore:GradScaler is going to stop")
@pytest.mark.parametrize("kind", [optimizers.FusedAdam, AdamThatNamesTheScaler])
@pytest.mark.parametrize("capturable", [False, True])
@pytest.mark.parametrize("unscales_first", [False, True])
def test_a_grad_scaler_unscales_once_and_its_skipped_steps_do_not_count(kind, capturable, unscales_first):
    ours = make(kind, parameters(), capturable=capturable, eps=1.0)
    theirs = make(torch.optim.AdamW, copy.deepcopy(params_of(ours)), eps=1.0)
    scalers = [torch.amp.GradScaler(DEVICE, init_scale=4.0) for _ in range(2)]
    for overflows in (True, False, True, False):
        give_gradients(ours, theirs)
        for optimizer, scaler in zip((ours, theirs), scalers, strict=True):
            scaler.scale(drawn(1))
            params_of(optimizer)[0].grad[0] += float("inf") if overflows else 0
            if unscales_first:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
    assert_close(*([[it, it.grad] for it in params_of(optimizer)] for optimizer in (ours, theirs)))
    assert int(ours.param_groups[0]["step"]) == 2


@needs_gpu
@pytest.mark.parametrize(("kind", "settings"), [TWINS[1][:2], TWINS[5][:2]])
def test_a_graph_counts_its_steps(kind, settings):
    captured = make(kind, parameters(), **settings)
    eager = copy.deepcopy(captured)
    step(captured, eager)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured.step()
    for _ in range(3):
        graph.replay()
        eager.step()
    assert_close(params_of(captured), params_of(eager))


def flag(value=0):
    return integers([value], torch.int32)


def test_lists_are_scaled_added_and_measured():
    x, y, overflow = [drawn(5), drawn(2, 3)], [drawn(5).half(), drawn(2, 3).half()], flag()
    multi_tensor_applier(amp_C.multi_tensor_scale, overflow, [x, y], torch.tensor(2.0))
    assert_close(y, [(2 * it).half() for it in x])
    multi_tensor_applier(amp_C.multi_tensor_axpby, overflow, [x, x, y], 1, -1, -1)
    assert not apex_C.flatten(y).any()

    total, each = multi_tensor_applier(
        amp_C.multi_tensor_unscale_l2norm, overflow, [x], x[0].new_full([1], 0.5), True
    )
    assert_close(
        [2 * total, 2 * each], [apex_C.flatten(x).norm()[None], torch.stack([it.norm() for it in x])]
    )
    assert multi_tensor_applier(amp_C.multi_tensor_l2norm_mp, flag(1), [x], False)[0] == overflow == 0
    x[1][0] = float("nan")
    assert multi_tensor_applier(amp_C.multi_tensor_l2norm, overflow, [x], False)[1].numel() == 0
    assert overflow == 1

    scale = x[0].new_full([1], 8)
    assert amp_C.update_scale_hysteresis(scale, flag(), flag(1), scale / 4, 2, 0.5, 10, 1) == 4


def lamb_in_stages(_, overflow, lists, lr):
    updates, one = [torch.empty_like(it) for it in lists[0]], lists[0][0].new_ones(1)
    amp_C.multi_tensor_lamb_stage1_cuda(
        0, overflow, [*lists, updates], one.repeat(4) / 10, 0, 0.9, 0.999, 1e-6, one, 1
    )
    norms = [amp_C.multi_tensor_l2norm(0, overflow, [it], True)[1] for it in (lists[1], updates)]
    amp_C.multi_tensor_lamb_stage2_cuda(0, overflow, [lists[1], updates], *norms, lr, 0.1)


@pytest.mark.parametrize(
    "name", ["adam", "capturable", "sgd", "adagrad", "novograd", "lamb", "lamb_mp", "stages"]
)
def test_an_extensions_step_is_its_optimizers(name):
    one = torch.ones(1, device=DEVICE)
    adam, lamb = (0.9, 0.999, 1e-8), (0.9, 0.999, 1e-6)
    unclipped = {"max_grad_norm": 0}
    function, states, arguments, kind, settings = {
        "adam": (amp_C.multi_tensor_adam, 2, (0.1, *adam, 1, 1, 1, 0.1), kt.AdamW, {}),
        "capturable": (
            amp_C.multi_tensor_adam_capturable,
            2,
            (one / 10, *adam, flag(1), 0, 1, 0.1, one),
            kt.Adam,
            {},
        ),
        "sgd": (
            amp_C.multi_tensor_sgd,
            1,
            (0.1, 0.9, 0.5, 0.1, False, True, False, 1),
            kt.SGD,
            {"momentum": 0.9},
        ),
        "adagrad": (amp_C.multi_tensor_adagrad, 1, (0.1, 1e-10, 0, 0.1), kt.Adagrad, {}),
        "novograd": (
            amp_C.multi_tensor_novograd,
            1,
            (one.repeat(4) * 0, 0.1, *adam, 1, 1, 0.1, 1, 1, 2),
            optimizers.FusedNovoGrad,
            {"init_zero": True},
        ),
        "lamb": (amp_C.multi_tensor_lamb, 2, (0.1, *lamb, 1, 1, 0.1, 1, 1, one, 1), kt.LAMB, unclipped),
        "lamb_mp": (
            amp_C.multi_tensor_lamb_mp,
            2,
            (one / 10, *lamb, flag(1), 1, 0.1, 1, 1, one, one, False, one * 0, one),
            kt.LAMB,
            unclipped,
        ),
        "stages": (lamb_in_stages, 2, (0.1,), kt.LAMB, unclipped),
    }[name]
    optimizer = kind(parameters(), lr=0.1, weight_decay=0.1, **settings)
    params = [it.detach().clone() for it in params_of(optimizer)]
    step(optimizer)

    grads = [it.grad.contiguous() for it in params_of(optimizer)]
    lists = [grads, params, *([torch.zeros_like(it) for it in params] for _ in range(states))]
    multi_tensor_applier(function, flag(name == "adam"), lists, *arguments)
    assert_close(params, [it.detach() for it in params_of(optimizer)])


@pytest.mark.parametrize(("dtype", "norm_type"), [(torch.float32, 2), (torch.float32, 1), (torch.float64, 2)])
def test_clipping_follows_pytorchs(dtype, norm_type):
    ours, theirs = (torch.optim.SGD(parameters(dtype)) for _ in range(2))
    give_gradients(ours, theirs, missing=[1])
    norm = clip_grad_norm_(iter(params_of(ours)), 0.5, norm_type)
    assert_close(norm, nn.utils.clip_grad_norm_(params_of(theirs), 0.5, norm_type))
    assert_close(*([it.grad for it in params_of(optimizer)] for optimizer in (ours, theirs)))
