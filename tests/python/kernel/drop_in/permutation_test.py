"""Permuting a model's channels never changes its outputs, and moves all that can safely move."""

import json
import random

import pytest
import torch
import torch.nn.functional as F
from machine import DEVICE, drawn
from torch import nn
from torch.testing import assert_close

from apex.contrib.sparsity import permutation_lib
from apex.contrib.sparsity.permutation_lib import Permutation

C = 16
IMAGE, TOKENS = (2, C, 4, 4), (2, C, C)  # With as many tokens as channels, a wrong axis raises no error.


@pytest.fixture(autouse=True)
def shuffling_search(monkeypatch):
    """Any order must be harmless, and a random one is quicker to find and moves more channels."""
    monkeypatch.setattr(
        permutation_lib, "search_order", lambda it, seed: torch.randperm(it.shape[1]).tolist()
    )


class Model(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def conv(inputs=C, outputs=C, **options):
    return nn.Conv2d(inputs, outputs, 1, **options)


def linear(inputs=C, outputs=C):
    return nn.Linear(inputs, outputs)


def offset(*shape):
    return nn.Parameter(torch.randn(shape))


def between(first, middle, last, **parts):
    """Returns `last(middle(first(x)))`, where `middle` is a module, or takes the model and a tensor."""
    if isinstance(middle, nn.Module):
        return Model(lambda m, x: m.last(m.middle(m.first(x))), first=first, middle=middle, last=last)
    return Model(lambda m, x: m.last(middle(m, m.first(x))), first=first, last=last, **parts)


def permute(model, **options):
    """Permutes as if every matrix and filter were to be pruned, and returns whether tracing worked."""
    sparse = [
        (name, model, name, weight, torch.ones_like(weight, dtype=torch.bool), None)
        for name, weight in model.named_parameters()
        if weight.ndim > 1
    ]
    Permutation.set_permutation_params_from_asp(model, sparse, [], 0)
    return Permutation.permute_model(model, **options)


def permuted_inputs(model, shape, calls=lambda model, x: model(x)):
    """Checks that permuting keeps the outputs, and returns the layers whose input channels were permuted."""
    model.to(DEVICE, torch.float64).eval()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.1 if name.endswith("running_var") else -0.5, 0.5)
    x = drawn(*shape, dtype=torch.float64)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    expected = calls(model, x)

    assert permute(model)
    assert_close(calls(model, x), expected)
    along_c, along_k, missed = Permutation.get_permutation_stats()
    changed = {name for name, tensor in model.state_dict().items() if not tensor.equal(before[name])}
    assert {*along_c, *along_k} <= changed and bool(changed) == bool(along_c) and not missed
    return {name.removesuffix(".weight") for name in along_c}


def with_hook(layer):
    layer.register_forward_hook(lambda _layer, _inputs, output: output.roll(1, 1))
    return layer


def relu(x):
    """Has the name of a function that lets channels pass, but not its meaning."""
    return x.cumsum(1)


torch.fx.wrap("relu")

PASSING_IMAGES = {
    "activation": lambda: nn.GELU(),
    "batch norm": lambda: nn.BatchNorm2d(C),
    "sync batch norm": lambda: nn.SyncBatchNorm(C),
    "instance norm": lambda: nn.InstanceNorm2d(C, affine=True, track_running_stats=True),
    "layer norm of images": lambda: nn.LayerNorm([C, 4, 4]),
    "layer norm of planes": lambda: nn.LayerNorm([4, 4]),
    "depthwise": lambda: nn.Conv2d(C, C, 3, padding=1, groups=C),
    "prelu": lambda: nn.PReLU(C),
    "resampling": lambda: nn.Sequential(nn.MaxPool2d(2), nn.Upsample(scale_factor=2), nn.ZeroPad2d(1)),
    "softmax": lambda: nn.Softmax(1),
    "functions": lambda: lambda m, x: F.avg_pool2d(torch.relu(x) * 2 + x.sigmoid().to(x.dtype), 2),
    "scale by a size": lambda: lambda m, x: x / x.size(-1) ** 0.5,
    "mean of channels": lambda: lambda m, x: x - x.mean(1, keepdim=True),
    "view": lambda: lambda m, x: x.view(x.size(0), C, -1).softmax(2).view(x.shape),
    "cat of batches": lambda: lambda m, x: torch.cat([x, -x]),
}
BLOCKING_IMAGES = {
    "group norm": lambda: nn.GroupNorm(4, C),
    "local response norm": lambda: nn.LocalResponseNorm(3),
    "shuffle": lambda: lambda m, x: x.view(x.size(0), 2, 8, 4, 4).transpose(1, 2).reshape(x.shape),
    "view across batches": lambda: lambda m, x: x.view(1, C, 8, 4),
    "roll": lambda: lambda m, x: x.roll(1, 1),
    "chunks": lambda: lambda m, x: torch.cat([x.chunk(2, 1)[1], x[:, :8]], 1),
    "pool of channels": lambda: nn.AvgPool3d(3, 1, 1),
    "pad of channels": lambda: nn.ConstantPad3d((0, 0, 0, 0, 1, -1), 0.0),
    "constant": lambda: lambda m, x: x + torch.arange(C, device=DEVICE).view(C, 1, 1),
    "hook": lambda: with_hook(nn.ReLU()),
    "namesake": lambda: lambda m, x: relu(x),
    "in place": lambda: lambda m, x: (x[:, 0].zero_(), x)[1],
    "weight read lazily": lambda: lambda m, x: x * m.first.bias[0],
    "weight read eagerly": lambda: lambda m, x: x * next(m.first.parameters())[0, 0, 0, 0],
}


@pytest.mark.parametrize("name", PASSING_IMAGES)
def test_channels_pass_through(name):
    assert permuted_inputs(between(conv(), PASSING_IMAGES[name](), conv()), IMAGE) == {"last"}


@pytest.mark.parametrize("name", BLOCKING_IMAGES)
def test_channels_stay_before(name):
    assert permuted_inputs(between(conv(), BLOCKING_IMAGES[name](), conv()), IMAGE) == set()


@pytest.mark.parametrize(
    ("middle", "inputs", "moves"),
    [
        (nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), C, True),
        (lambda m, x: F.adaptive_max_pool2d(x, 1).view(x.size(0), -1), C, True),
        (lambda m, x: x.mean((2, 3)), C, True),
        (lambda m, x: x.permute(0, 2, 3, 1), C, True),
        (lambda m, x: x.flatten(2).transpose(1, 2)[:, 0], C, True),
        (lambda m, x: x.flatten(2), C, False),
        (lambda m, x: x.flatten(1), C * 16, False),
        (lambda m, x: x.view(-1, C), C, False),
        (lambda m, x: torch.cat([x.flatten(1), x.mean((2, 3))], 1), C * 17, False),
    ],
)
def test_a_linear_layer_follows_a_convolution_only_if_it_reads_the_channels(middle, inputs, moves):
    assert permuted_inputs(between(conv(), middle, linear(inputs)), IMAGE) == ({"last"} if moves else set())


@pytest.mark.parametrize(
    ("middle", "moves"),
    [
        (nn.LayerNorm(C), True),
        (nn.LayerNorm([C, C]), True),
        (lambda m, x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1) * m.vector, True),
        (lambda m, x: x + m.square.expand(x.shape[0], -1, -1), True),
        (lambda m, x: x + m.square.t(), False),
        (lambda m, x: x + m.vector + m.vector.cumsum(0), False),
        (lambda m, x: x + x.transpose(-1, -2), False),
        (nn.BatchNorm1d(C), False),
        (nn.MaxPool1d(3, 1, 1), False),
    ],
)
def test_the_channels_of_tokens_are_the_last_axis(middle, moves):
    model = between(linear(), middle, linear(), vector=offset(C), square=offset(C, C))
    assert permuted_inputs(model, TOKENS) == ({"last"} if moves else set())


def squeeze_and_excite(m, x):
    batch, channels, _, _ = x.size()
    return x * m.b(m.a(F.adaptive_avg_pool2d(x, 1).view(batch, channels))).view(batch, channels, 1, 1)


@pytest.mark.parametrize(
    ("middle", "parts", "expected"),
    [
        (lambda m, x: x + m.b(m.a(x)), {"a": conv(C, 8), "b": conv(8, C)}, "a b last"),
        (lambda m, x: m.a(x) + m.b(x), {"a": conv(), "b": conv(groups=2)}, "a b"),
        (lambda m, x: m.a(x) + m.b(x), {"a": conv(), "b": conv(groups=4)}, ""),
        (lambda m, x: m.a(x) + m.b(x.flip(1)), {"a": conv(), "b": conv()}, "last"),
        (lambda m, x: x * m.a(x), {"a": conv(C, 1)}, "a last"),
        (lambda m, x: m.b(torch.cat([x, m.a(x)], dim=1)), {"a": conv(C, 8), "b": conv(24, C)}, "a b last"),
        (lambda m, x: m.b(torch.cat([m.a(x), x], dim=1)), {"a": conv(C, 3), "b": conv(19, C)}, "last"),
        (lambda m, x: m.a(m.a(x)), {"a": conv()}, "a last"),
        (lambda m, x: m.a(m.a(x).flip(1)), {"a": conv()}, ""),
        (lambda m, x: m.a(x) + m.b(x), {"a": nn.ConvTranspose2d(C, C, 1), "b": conv()}, "a b last"),
        (lambda m, x: m.a(x.flatten(2)).view(x.shape), {"a": nn.Conv1d(C, C, 1)}, "a last"),
        (squeeze_and_excite, {"a": linear(C, 8), "b": linear(8, C)}, "a b last"),
    ],
)
def test_siblings_and_parents_move_together_or_not_at_all(middle, parts, expected):
    assert permuted_inputs(between(conv(), middle, conv(), **parts), IMAGE) == set(expected.split())


def test_a_residual_of_the_input_stays():
    assert permuted_inputs(Model(lambda m, x: m.b(x + m.a(x)), a=conv(), b=conv()), IMAGE) == set()


def test_attention_follows_its_inputs_and_leads_its_output():
    both = nn.MultiheadAttention(C, 2, batch_first=True)
    model = between(linear(), lambda m, x: x + m.a(x, x, x)[0], linear(), a=both)
    assert permuted_inputs(model, TOKENS) == {"a.in_proj_weight", "last"}

    cross = nn.MultiheadAttention(C, 2, kdim=8, vdim=8, add_bias_kv=True, batch_first=True)
    model = between(
        linear(), lambda m, x: m.a(x, key=m.b(x), value=x[..., :8])[0], linear(), a=cross, b=linear(C, 8)
    )
    assert permuted_inputs(model, TOKENS) == {"a.k_proj_weight", "last"}


def test_a_tied_embedding_is_permuted_once():
    model = Model(
        lambda m, x: m.head(m.a(m.table(x.argmax(-1)))), table=nn.Embedding(C, C), a=linear(), head=linear()
    )
    model.head.weight = model.table.weight
    assert permuted_inputs(model, TOKENS) == {"a", "table"}


def test_parameters_that_share_memory_stay():
    model = between(linear(), linear(), linear()).to(DEVICE, torch.float64)
    model.first.bias = nn.Parameter(model.first.weight.detach()[0])
    assert permuted_inputs(model, TOKENS) == {"last"}


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_buffer_moves_only_if_checkpoints_hold_it(is_saved):
    model = between(linear(), lambda m, x: x * m.scale, linear())
    model.register_buffer("scale", torch.randn(C), persistent=is_saved)
    assert permuted_inputs(model, TOKENS) == ({"last"} if is_saved else set())


def test_a_branch_that_only_training_takes_is_permuted_too():
    model = between(conv(), lambda m, x: m.a(x) if m.training else x, conv(), a=conv())
    assert permuted_inputs(model, IMAGE, lambda m, x: (m.train()(x), m.eval()(x))) == {"a", "last"}
    assert not any(module.training for module in model.modules())


def test_a_branch_for_an_omitted_argument_is_seen():
    class Optional(Model):
        def forward(self, x, context=None):
            x = self.a(x)
            return x if context is None else self.b(x)

    model = Optional(None, a=conv(), b=conv())
    assert permuted_inputs(model, IMAGE, lambda m, x: (m(x), m(x, x))) == set()


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        (lambda m, x: x if x.sum() > 0 else -x, "cannot trace"),
        (lambda m, x: m.seen.append(x) or x + torch.ones(1), "stores an activation"),
    ],
)
def test_a_model_that_cannot_be_followed_is_left_as_it_was(middle, reason):
    model = between(conv(), middle, conv(), seen=[])
    weight, attributes = model.last.weight.clone(), set(vars(model))
    with pytest.warns(UserWarning, match=reason):
        assert not permute(model)
    assert model.last.weight.equal(weight) and set(vars(model)) == attributes and model.seen == []


def test_weights_that_are_sparse_already_stay():
    model = between(conv(), nn.ReLU(), conv())
    model.last.weight.data[:, ::2] = 0
    assert permute(model)
    assert Permutation.get_permutation_stats() == ([], [], [])


def test_a_wide_layer_is_searched_in_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(permutation_lib, "_SEARCHED_COLUMNS", 8)
    model = between(linear(), nn.ReLU(), linear())
    weight, path = model.last.weight.clone(), tmp_path / "groups.json"
    permute(model, dump_fx_graph=True, save_dumped_fx_graph=str(path))

    (group,) = json.loads(path.read_text())["groups"]
    assert model.last.weight.equal(weight[:, group["permutation"]])
    assert sorted(group["permutation"][8:]) == list(range(8, 16))
    assert {"name": "first.bias", "dim": 0} in group["tensors"]


def test_an_inner_step_of_apexs_names_its_replacement():
    with pytest.raises(AttributeError, match="permute_model"):
        Permutation.build_fx_graph(linear())


def random_model(chance):
    """Draws a graph whose values are all [2, C, C, C], so that every axis fits each layer."""
    makers = [
        conv,
        conv,
        conv,
        linear,
        lambda: conv(groups=2),
        lambda: conv(groups=C),
        lambda: nn.BatchNorm2d(C),
    ]
    makers += [lambda: nn.LayerNorm(C), lambda: nn.GroupNorm(2, C), lambda: nn.MaxPool2d(3, 1, 1)]
    steps = [
        *[lambda m, x, y, i: m.layers[i](x)] * 10,
        lambda m, x, y, i: x + y,
        lambda m, x, y, i: x * y.tanh(),
        lambda m, x, y, i: x + m.offsets[i % 3],
        lambda m, x, y, i: x * y.mean(i % 4, keepdim=True),
        lambda m, x, y, i: x + y.amax(1 + i % 3).unsqueeze(1 + i // 4),
        lambda m, x, y, i: x.transpose(1 + i % 3, -1),
        lambda m, x, y, i: x.permute(0, 2, 3, 1),
        lambda m, x, y, i: x.flatten(1 + i % 2).reshape(y.shape),
        lambda m, x, y, i: m.merge(torch.cat([x, y], 1)),
    ]
    plan = [(chance.choice(steps), chance.randrange(3), chance.randrange(12)) for _ in range(10)]

    def forward(m, x):
        values = [m.first(x)] * 3
        for step, back, index in plan:
            values.append(step(m, values[-1], values[-1 - back], index))
        return m.last(values[-1])

    layers = nn.ModuleList(chance.choice(makers)() for _ in range(12))
    offsets = nn.ParameterList([offset(C), offset(C, 1, 1), offset(C, C, C)])
    return Model(forward, first=conv(), last=conv(), merge=conv(2 * C), layers=layers, offsets=offsets)


def test_random_graphs_keep_their_outputs():
    permuted = [permuted_inputs(random_model(random.Random(seed)), (2, C, C, C)) for seed in range(60)]
    assert sum(map(bool, permuted)) >= 30
