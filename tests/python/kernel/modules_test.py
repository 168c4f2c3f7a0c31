import copy
import io
import pickle

import pytest
import torch
from machine import DEVICE, autocast, drawn
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import kiln.torch as kt

TWINS = [
    ("LayerNorm", (16,), {}, (5, 16)),
    ("LayerNorm", (16,), {"elementwise_affine": False}, (5, 16)),
    ("RMSNorm", (16,), {}, (5, 16)),
    ("GroupNorm", (2, 8), {}, (2, 8, 2, 4)),
    ("BatchNorm1d", (8,), {"momentum": None}, (6, 8)),
    ("BatchNorm2d", (8,), {}, (3, 8, 2, 2)),
    ("BatchNorm3d", (8,), {"track_running_stats": False}, (3, 8, 1, 2, 2)),
    ("SyncBatchNorm", (8,), {}, (3, 8, 2, 2)),
    ("Linear", (16, 8), {}, (12, 16)),
]


@pytest.mark.parametrize(("name", "arguments", "keywords", "shape"), TWINS)
def test_a_module_follows_pytorchs_through_training_and_evaluation(name, arguments, keywords, shape):
    theirs = getattr(nn, name)(*arguments, **keywords, device=DEVICE)
    for param in theirs.parameters():
        nn.init.normal_(param)
    ours = getattr(kt, name)(*arguments, **keywords, device=DEVICE)
    ours.load_state_dict(theirs.state_dict())

    for is_training in (True, True, False):
        x = drawn(*shape)
        assert_close(ours.train(is_training)(x), theirs.train(is_training)(x))
        assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm"])
def test_a_norm_module_trains_like_pytorchs_on_any_input(name):
    ours, theirs = (getattr(it, name)((2, 8), 1e-3, device=DEVICE) for it in (kt, nn))
    x, dy = drawn(3, 8, 2).mT.requires_grad_(), drawn(3, 2, 8)
    assert_close(*(torch.autograd.grad(it(x), (x, *it.parameters()), dy) for it in (ours, theirs)))
    assert_close(ours(torch.complex(x, x).conj().imag), theirs(-x))
    with autocast(torch.bfloat16):
        assert ours(x.bfloat16()).dtype == torch.float32
    with pytest.raises(ValueError, match="must end in normalized_shape"):
        ours(x.mT)


@pytest.mark.parametrize("kind", [kt.LayerNorm, kt.RMSNorm])
def test_a_norm_module_is_recomputed_by_another_path_and_takes_a_gradient_without_memory(kind):
    norm, x = kind(16, device=DEVICE), drawn(4, 16).requires_grad_()
    with torch.device(DEVICE):
        y = checkpoint(norm, x, use_reentrant=False)
    assert_close(torch.autograd.grad(y, x, x), torch.autograd.grad(norm(x), x, x))
    assert not torch.autograd.grad(norm(x).sgn().sum(), x)[0].any()


def test_a_norm_module_reads_a_parametrized_bias():
    norm, x = kt.LayerNorm(16, device=DEVICE), drawn(4, 16)
    plain = norm(x)
    nn.utils.parametrize.register_parametrization(norm, "bias", nn.Sigmoid())
    assert_close(norm(x), plain + 0.5)


def test_channels_last_stays_so():
    x = drawn(2, 8, 2, 4).to(memory_format=torch.channels_last).requires_grad_()
    for ours, theirs in ((kt.GroupNorm(2, 8), nn.GroupNorm(2, 8)), (kt.BatchNorm2d(8), nn.BatchNorm2d(8))):
        y = ours.to(DEVICE)(x)
        assert y.stride() == torch.autograd.grad(y.square().sum(), x)[0].stride() == x.stride()
        assert_close(y, theirs.to(DEVICE)(x))


@pytest.mark.parametrize("pairing", ["halves", "interleaved"])
def test_rotary_scores_depend_only_on_distance(pairing):
    rotary = kt.RotaryEmbedding(8, 100.0, dim=2, pairing=pairing).half()
    q, k = drawn(1, 1, 1, 8).expand(1, 1, 5, 8), drawn(1, 1, 1, 8).expand(1, 1, 5, 8)
    turned_q, turned_k = rotary(q, k)
    scores = (turned_q @ turned_k.mT)[0, 0]
    assert_close(scores[1:, 1:], scores[:-1, :-1])
    assert_close(rotary(q[:, :, :2], start=3)[0], turned_q[:, :, 3:])

    partner = 4 if pairing == "halves" else 1
    first = torch.complex(q[0, 0, 1, 0], q[0, 0, 1, partner]) * torch.exp(torch.tensor(1j))
    assert_close(turned_q[0, 0, 1, 0], first.real)


def test_an_mlp_has_no_activation_at_its_end():
    mlp, x = kt.MLP([16, 8, 8], device=DEVICE), drawn(12, 16)
    first, last = mlp.layers
    assert_close(mlp(x), (x @ first.weight.T + first.bias).relu() @ last.weight.T + last.bias)


class LlamaLikeRMSNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(16))
        self.variance_epsilon = 1e-6

    def normalised(self, x):
        return x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + self.variance_epsilon)

    def forward(self, x):
        return self.weight * self.normalised(x).to(x.dtype)


class GemmaLikeRMSNorm(LlamaLikeRMSNorm):
    def forward(self, x):
        return (self.normalised(x) * (1 + self.weight.float())).type_as(x)


class CentredRMSNorm(LlamaLikeRMSNorm):
    def forward(self, x):
        return super().forward(x - x.mean(-1, keepdim=True))


class OutsideEpsRMSNorm(LlamaLikeRMSNorm):
    def forward(self, x):
        return self.weight * x / (x.square().mean(-1, keepdim=True).sqrt() + self.variance_epsilon)


class GatedRMSNorm(LlamaLikeRMSNorm):
    def forward(self, x, gate=None):
        return super().forward(x if gate is None else x * gate)


class ImageRMSNorm(LlamaLikeRMSNorm):
    def forward(self, x):
        return super().forward(x) if x.dim() < 4 else super().forward(x.movedim(1, -1)).movedim(-1, 1)


class DroppingRMSNorm(LlamaLikeRMSNorm):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x), 0.5, self.training)


class ChannelsFirstLayerNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.mT).mT


def model_with_norms():
    kinds = [LlamaLikeRMSNorm, GemmaLikeRMSNorm, CentredRMSNorm, OutsideEpsRMSNorm, GatedRMSNorm]
    layers = [nn.LayerNorm(16), *(it() for it in kinds), ChannelsFirstLayerNorm(5), nn.BatchNorm1d(16)]
    return nn.Sequential(*layers).to(DEVICE)


def test_swapping_changes_only_what_it_can_reproduce():
    model, x = model_with_norms(), drawn(5, 16)
    before, params, calls = model(x), list(model.parameters()), []
    model[1].register_forward_hook(lambda *_: calls.append(1))
    random_state = torch.get_rng_state()

    assert kt.swap_norms(model) == ["0", "1", "2", "7"]
    assert kt.swap_norms(model) == []
    assert torch.equal(torch.get_rng_state(), random_state)
    assert_close(model(x), before)
    assert calls == [1]
    assert all(one is other for one, other in zip(model.parameters(), params, strict=True))


@pytest.mark.parametrize(
    ("kind", "dtype"), [(LlamaLikeRMSNorm, torch.float32), (GemmaLikeRMSNorm, torch.bfloat16)]
)
def test_a_swapped_norm_keeps_its_result_type(kind, dtype):
    with torch.device("meta"):
        norm = kind()
    assert kt.swap_norms(norm) == [""]
    nn.init.ones_(norm.to_empty(device=DEVICE).weight)
    assert norm(drawn(5, 16, dtype=torch.bfloat16)).dtype == dtype


def test_a_norm_that_differs_only_for_some_inputs_or_in_training_is_left():
    assert kt.swap_norms(nn.Sequential(ImageRMSNorm(), DroppingRMSNorm()).eval()) == []


def test_a_swapped_norm_is_still_one_of_its_class():
    norm, x = LlamaLikeRMSNorm().to(DEVICE), drawn(5, 16)
    kt.swap_norms(norm)
    norm.variance_epsilon = 2.0
    assert isinstance(norm, LlamaLikeRMSNorm)
    assert_close(norm(x=x), LlamaLikeRMSNorm.forward(norm, x))


def test_the_default_eps_of_an_rms_norm_is_that_of_this_pytorch():
    x = drawn(5, 16, dtype=torch.bfloat16) / 64
    assert_close(kt.rms_norm(x, [16]), nn.functional.rms_norm(x, [16]))


@pytest.mark.skipif(torch.__version__ < "2.6", reason="this PyTorch has no layer norm of jagged tensors")
def test_a_nested_tensor_is_left_to_pytorch():
    x = torch.nested.nested_tensor([drawn(2, 16), drawn(3, 16)], layout=torch.jagged)
    assert_close(kt.LayerNorm(16, device=DEVICE)(x).values(), nn.functional.layer_norm(x.values(), [16]))


def test_a_model_that_has_run_can_be_copied_and_pickled():
    model, x = nn.Sequential(model_with_norms(), kt.MLP([16, 8], device=DEVICE), kt.Softmax(-1)), drawn(5, 16)
    kt.swap_norms(model)
    y = model(x)
    file = io.BytesIO()
    torch.save(model, file)

    assert torch.equal(copy.deepcopy(model)(x), y)
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x), y)
    assert b"kiln.torch._" not in pickle.dumps(model)
