import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
from machine import DEVICE, drawn, needs_gpu
from torch import nn
from torch.testing import assert_close

import kiln
import kiln.torch as kt

SHAPES = [(5, 7), (1,), (2, 3, 2, 2), (40,)]
TWINS = [
    ("Adam", {"weight_decay": 0.1}),
    ("AdamW", {"weight_decay": 0.1, "betas": (0.8, 0.9), "maximize": True}),
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
]
ALL = [*TWINS, ("NovoGrad", {"weight_decay": 0.1}), ("LAMB", {})]

every_twin = pytest.mark.parametrize(("name", "settings"), TWINS)
every_optimizer = pytest.mark.parametrize(("name", "settings"), ALL)


def parameters(dtype=torch.float32):
    params = [drawn(*it, dtype=dtype) for it in SHAPES]
    params[2] = params[2].to(memory_format=torch.channels_last)
    return [nn.Parameter(it) for it in params]


def params_of(optimizer):
    return [it for group in optimizer.param_groups for it in group["params"]]


def make(library, name, params, **settings):
    groups = [{"params": params[:3]}, {"params": params[3:], "lr": 0.03}]
    return getattr(library, name)(groups, lr=0.1, **settings)


def twins(name, **settings):
    params = parameters()
    return make(kt, name, params, **settings), make(torch.optim, name, copy.deepcopy(params), **settings)


def give_gradients(*optimizers, missing=()):
    for index, params in enumerate(zip(*map(params_of, optimizers), strict=True)):
        grad = drawn(*params[0].shape, dtype=params[0].dtype)
        for it in params:
            it.grad = None if index in missing else torch.empty_like(it).copy_(grad)


def step(*optimizers, missing=()):
    give_gradients(*optimizers, missing=missing)
    for it in optimizers:
        it.step()


def expect_equal(one, other):
    assert_close(params_of(one), params_of(other), rtol=0, atol=0)
    assert_close(one.state_dict()["state"], other.state_dict()["state"], rtol=0, atol=0)


@every_twin
def test_follows_pytorch_as_gradients_come_and_go(name, settings):
    ours, theirs = twins(name, **settings)
    schedules = [torch.optim.lr_scheduler.ExponentialLR(it, 0.9) for it in (ours, theirs)]
    for missing in ([1, 3], [1], [], [], [0], [0, 1, 2, 3], []):
        step(ours, theirs, missing=missing)
        for it in schedules:
            it.step()
        assert_close(params_of(ours), params_of(theirs))


def test_lamb_and_novograd_follow_their_formulas():
    lamb, novograd = (
        kt.LAMB(parameters(), 0.1, max_grad_norm=0),
        kt.NovoGrad(parameters(), 0.1, bias_correction=False),
    )
    before = copy.deepcopy(params_of(lamb) + params_of(novograd))
    step(lamb, novograd)
    for p, after in zip(before[:4], params_of(lamb), strict=True):
        update = after.grad / (after.grad.abs() + 1e-6) + 0.01 * p
        assert_close(after, p - 0.1 * update * p.norm() / update.norm())
    for p, after in zip(before[4:], params_of(novograd), strict=True):
        assert_close(after, p - 0.1 * 0.1 * after.grad / after.grad.norm())


@every_twin
def test_exchanges_checkpoints_with_pytorch(name, settings):
    ours, theirs = twins(name, **settings)
    step(ours, theirs)
    step(ours, theirs)
    saved = copy.deepcopy([ours.state_dict(), theirs.state_dict()])
    reference = copy.deepcopy(theirs)
    ours.load_state_dict(saved[1])
    theirs.load_state_dict(saved[0])

    step(ours, theirs, reference)
    assert_close(params_of(ours), params_of(reference))
    assert_close(params_of(theirs), params_of(reference))


@every_optimizer
@pytest.mark.parametrize("master_weights", [False, True])
def test_a_checkpoint_a_copy_and_a_pickle_round_nothing(name, settings, master_weights):
    optimizer = make(kt, name, parameters(torch.bfloat16), **settings, master_weights=master_weights)
    for _ in range(3):
        step(optimizer)
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    loaded = make(kt, name, copy.deepcopy(params_of(optimizer)))
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=True))
    others = [loaded, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))]

    step(optimizer, *others)
    for other in others:
        expect_equal(optimizer, other)


def test_masters_follow_float32():
    ours = kt.AdamW(parameters(torch.bfloat16), master_weights=True)
    theirs = torch.optim.AdamW([nn.Parameter(it.detach().float()) for it in params_of(ours)])
    for _ in range(3):
        step(ours, theirs)
    masters = [ours.state[it]["master"] for it in params_of(ours)]
    assert_close(masters, params_of(theirs))
    assert_close([it.bfloat16() for it in masters], params_of(ours), rtol=0, atol=0)


def test_masters_follow_weights_that_are_loaded_or_converted_later():
    model = nn.Linear(4, 4, device=DEVICE)
    optimizer = kt.SGD(model.parameters(), 0.0, master_weights=True)
    step(optimizer)
    model.bfloat16()
    step(optimizer)
    assert "master" in optimizer.state[model.weight]
    stale = copy.deepcopy(optimizer.state_dict())

    model.load_state_dict({name: torch.full_like(it, 5) for name, it in model.state_dict().items()})
    step(optimizer)
    optimizer.load_state_dict(stale)
    step(optimizer)
    assert model.weight.eq(5).all()


def test_the_counters_stay_where_a_graph_would_have_seen_them():
    optimizer = kt.AdamW(parameters())
    step(optimizer)
    counter = optimizer.state[params_of(optimizer)[0]]["step"]
    optimizer.add_param_group({"params": parameters()})
    step(optimizer)
    assert int(counter) == 2


def test_a_checkpoint_goes_through_hooks_and_leaves_adamw_decoupled():
    ours, theirs = kt.AdamW(parameters()), torch.optim.Adam(parameters())
    step(ours, theirs)
    ours.load_state_dict(theirs.state_dict())
    ours.register_state_dict_post_hook(lambda _, saved: {"wrapped": saved})
    assert ours.state_dict()["wrapped"]["param_groups"][0]["decoupled_weight_decay"]


def test_notices_all_that_a_program_replaces():
    ours, theirs = twins("AdamW")
    for _ in range(3):
        step(ours, theirs)

    def move_parameter(optimizer, first):
        first.data = first.data + 1

    def replace_moment(optimizer, first):
        optimizer.state[first]["exp_avg"] = torch.ones_like(first)

    def replace_step(optimizer, first):
        optimizer.state[first]["step"] = torch.tensor(50.0)

    def add_group(optimizer, first):
        optimizer.add_param_group({"params": [nn.Parameter(first.detach().clone())]})

    def add_parameter(optimizer, first):
        optimizer.param_groups[-1]["params"].append(nn.Parameter(first.detach().clone()))

    def forget_state(optimizer, first):
        optimizer.state.clear()

    for change in (move_parameter, replace_moment, replace_step, add_group, add_parameter, forget_state):
        for it in (ours, theirs):
            change(it, params_of(it)[0])
        step(ours, theirs)
        assert_close(params_of(ours), params_of(theirs), msg=change.__name__)


def test_keeps_no_gradient_and_no_state_of_a_frozen_parameter():
    optimizer = kt.AdamW(parameters())
    step(optimizer, missing=[1])
    gradient = weakref.ref(params_of(optimizer)[0].grad)
    optimizer.zero_grad()
    assert gradient() is None
    assert len(optimizer.state) == 3


def test_a_state_that_is_moved_away_frees_its_memory_and_goes_on_when_it_is_back():
    ours, theirs = twins("AdamW")
    step(ours, theirs)
    state = ours.state[params_of(ours)[0]]
    moment = weakref.ref(state["exp_avg"])
    state["exp_avg"] = state["exp_avg"].to("cpu", copy=True)
    assert moment() is None

    state["exp_avg"] = state["exp_avg"].to(DEVICE, copy=True)
    for key in (None, "exp_avg_sq", "step"):
        for _ in range(5):
            step(ours, theirs)
        for it in list(ours.state.values())[1:] if key else ():
            it[key].data = it[key].clone()
    step(ours, theirs)
    assert_close(params_of(ours), params_of(theirs))
    assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], check_dtype=False)


def test_a_master_follows_new_data_and_an_optimizer_in_a_cycle_is_freed():
    optimizer = kt.SGD(parameters(torch.bfloat16), lr=0, momentum=0.9, master_weights=True)
    param = params_of(optimizer)[1]
    optimizer.state["count"] = 1
    step(optimizer)
    param.data = torch.full_like(param, 7)
    step(optimizer)
    assert param.tolist() == [7]

    optimizer.state[param]["owner"] = optimizer
    reference = weakref.ref(optimizer)
    del optimizer
    gc.collect()
    assert reference() is None


def test_a_step_spoils_a_graph_that_saved_the_parameter():
    optimizer = kt.SGD(parameters())
    loss = params_of(optimizer)[0].square().sum()
    step(optimizer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("norm_type", [2, "inf"])
def test_clipping_follows_pytorch(norm_type):
    ours, theirs = twins("SGD")
    give_gradients(ours, theirs, missing=[1])
    norms = (
        kt.clip_grad_norm_(params_of(ours), 0.5, norm_type),
        nn.utils.clip_grad_norm_(params_of(theirs), 0.5, norm_type),
    )
    assert_close(*norms)
    assert_close([it.grad for it in params_of(ours)], [it.grad for it in params_of(theirs)])


def test_a_step_clips_by_the_norm_of_all_groups_and_types():
    params = [*parameters()[:3], nn.Parameter(drawn(40, dtype=torch.bfloat16))]
    ours = make(kt, "SGD", params, max_grad_norm=0.5, master_weights=True)
    theirs = make(torch.optim, "SGD", [nn.Parameter(it.detach().float()) for it in params])
    give_gradients(ours, theirs, missing=[1])
    nn.utils.clip_grad_norm_(params_of(theirs), 0.5)
    ours.step()
    theirs.step()
    assert_close([*params[:3], ours.state[params[3]]["master"]], params_of(theirs))


@every_twin
@pytest.mark.parametrize("unscales_first", [False, True])
def test_a_grad_scaler_skips_and_unscales(name, settings, unscales_first):
    ours, theirs = twins(name, **settings)
    scaler = torch.amp.GradScaler(DEVICE, init_scale=1024)
    for overflows in (True, False, True, False):
        give_gradients(ours, theirs)
        for it in params_of(ours):
            it.grad = scaler.scale(it.grad)
        if overflows:
            params_of(ours)[3].grad[7] = torch.inf
        else:
            theirs.step()

        if unscales_first:
            scaler.unscale_(ours)
        scaler.step(ours)
        scaler.update()
        assert_close(params_of(ours), params_of(theirs))
    assert scaler.get_scale() == 256


def test_a_step_works_within_compiled_code_and_under_a_mode():
    ours, theirs = twins("AdamW")
    give_gradients(ours, theirs)
    torch.compile(lambda: ours.step(), backend="aot_eager")()
    with torch.device(DEVICE):
        ours.step()
    theirs.step()
    theirs.step()
    assert_close(params_of(ours), params_of(theirs))


@needs_gpu
@every_optimizer
def test_a_graph_counts_its_steps_and_reads_the_learning_rate(name, settings):
    graphed = getattr(kt, name)(parameters(), torch.tensor(0.1, device=DEVICE), **settings)
    step(graphed)
    eager, graph = copy.deepcopy(graphed), torch.cuda.CUDAGraph()
    give_gradients(graphed, eager)
    with torch.cuda.graph(graph):
        graphed.step()

    for _ in range(3):
        graph.replay()
        eager.step()
        for it in (graphed, eager):
            it.param_groups[0]["lr"] *= 0.5
    expect_equal(graphed, eager)


@needs_gpu
def test_a_first_step_is_not_captured():
    optimizer = kt.AdamW(parameters())
    give_gradients(optimizer)
    with pytest.raises(kiln.Error, match="take a step before"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        optimizer.step()


def test_a_wrong_parameter_is_named_before_any_changes():
    params = [*parameters()[:3], nn.Parameter(drawn(4).double())]
    optimizer, before = make(kt, "AdamW", params), copy.deepcopy(params)
    with pytest.raises(TypeError, match=r"param_groups\[1\]\['params'\]\[0\] has the dtype torch.float64"):
        step(optimizer)
    assert_close(params, before, rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{"lr": -1}, {"betas": (0.9, 1)}, {"amsgrad": True}])
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kt.AdamW(parameters(), **settings)
