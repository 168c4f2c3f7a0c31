"""ASP's masks keep the largest weights, and hold through training, checkpoints and permutation."""

import copy
import itertools
import warnings

import pytest
import torch
from machine import DEVICE, drawn
from torch import nn
from torch.testing import assert_close

import kiln.torch as kt
from apex.contrib.sparsity import ASP, create_mask, sparse_masklib


def forget_model():
    ASP._ASP__model = ASP._ASP__optimizer = None


@pytest.fixture(autouse=True)
def fresh_asp():
    forget_model()
    yield
    ASP.set_permutation_saving_params()


def small_model(norm=nn.LayerNorm):
    return nn.Sequential(nn.Linear(16, 16), norm(16), nn.Tanh(), nn.Linear(16, 8)).to(DEVICE)


def train(model, optimizer, x):
    for _ in range(3):
        optimizer.zero_grad()
        model(x).sin().mean().backward()
        optimizer.step()


def masks_of(model):
    return {name for name in model.state_dict() if "mma" in name}


def is_two_of_four(weight):
    return bool(((weight != 0).unflatten(1, (-1, 4)).sum(2) == 2).all())


def blocks_of(matrix):
    return [block for rows in matrix.cpu().split(4) for block in rows.split(4, dim=1)]


@pytest.mark.parametrize("shape", [(3, 8), (3, 8, 2), (3, 8, 2, 3), (3, 8, 2, 1, 2)])
def test_a_mask_keeps_the_larger_half_of_four_input_channels(shape):
    weight = drawn(*shape, dtype=torch.float64)
    stripes = weight.abs().unflatten(1, (-1, 4))
    expected = stripes > stripes.median(2, keepdim=True).values
    assert_close(create_mask(weight), expected.flatten(1, 2).double())


def test_a_vector_may_have_ties_and_end_within_a_stripe():
    vector = torch.tensor([1, 1, 1, 1, 2, -3, 4], dtype=torch.float16, device=DEVICE)
    assert create_mask(vector).tolist() == [1, 1, 0, 0, 0, 1, 1]


def test_the_best_2d_mask_keeps_the_most_that_is_sparse_both_ways():
    rows = [it for it in itertools.product([0, 1], repeat=4) if sum(it) == 2]
    patterns = [it for it in torch.tensor(list(itertools.product(rows, repeat=4))) if (it.sum(0) == 2).all()]
    weight = drawn(8, 12)
    mask = create_mask(weight, "m4n2_2d_best")
    for block, found in zip(blocks_of(weight.abs()), blocks_of(mask), strict=True):
        assert found.equal(max(patterns, key=lambda it: (it * block).sum()).float())

    mask = create_mask(drawn(8, 4, 3), "m4n2_2d_best")
    assert is_two_of_four(mask) and is_two_of_four(mask.transpose(0, 1))


def test_the_greedy_2d_mask_takes_the_largest_first():
    weight = drawn(8, 10)
    mask = create_mask(weight, "m4n2_2d_greedy")
    for block, found in zip(blocks_of(weight.abs()), blocks_of(mask), strict=True):
        expected = torch.zeros_like(block)
        for row, col in sorted(itertools.product(*map(range, block.shape)), key=lambda it: -block[it]):
            expected[row, col] = expected[row].sum() < 2 and expected[:, col].sum() < 2
        assert found.equal(expected)


def test_a_pattern_is_a_function_of_the_module(monkeypatch):
    with pytest.raises(ValueError, match="m4n2_1d"):
        create_mask(drawn(4, 8), "m8n1")
    monkeypatch.setattr(
        sparse_masklib, "m8n1", lambda it, _: sparse_masklib.mn_1d_best(it, 8, 1), raising=False
    )
    assert sparse_masklib.fill(create_mask(drawn(4, 8), "m8n1")) == 1 / 8


def test_eligible_weights_get_the_buffers_of_apexs_checkpoints():
    class Derived(nn.Linear):
        pass

    layers = {
        "attention": nn.MultiheadAttention(16, 2),
        "derived": Derived(16, 8),
        "custom": nn.Embedding(8, 16),
        "narrow": nn.Conv2d(8, 8, 1),
        "frozen": nn.Linear(16, 8).requires_grad_(False),
        "refused": nn.Linear(16, 8),
    }
    model = nn.ModuleDict(layers).to(DEVICE)
    assert ASP.already_init_asp_model() is False
    ASP.init_model_for_pruning(
        model, verbosity=0, disallowed_layer_names=["refused"], custom_layer_dict={nn.Embedding: ["weight"]}
    )
    assert ASP.already_init_asp_model() is True
    assert masks_of(model) == {
        "attention.__in_proj_weight_mma_mask",
        "attention.out_proj.__weight_mma_mask",
        "derived.__weight_mma_mask",
        "custom.__weight_mma_mask",
    }


def test_the_pruned_values_wait_on_the_cpu_and_come_back():
    model = small_model()
    dense = model[3].weight.clone()
    ASP.init_model_for_pruning(
        model, allowed_layer_names=["3"], allow_recompute_mask=True, allow_permutation=False
    )
    assert masks_of(model) == {"3.__weight_mma_mask", "3.__weight_mma_pruned_p"}

    for _ in range(2):
        ASP.compute_sparse_masks()
        assert ASP.is_sparsity_enabled() and is_two_of_four(model[3].weight)
        assert (model[3].weight.cpu() + model.state_dict()["3.__weight_mma_pruned_p"]).equal(dense.cpu())
    ASP.restore_pruned_weights()
    assert not ASP.is_sparsity_enabled() and model[3].weight.equal(dense)


def test_training_masks_gradients_and_weights_even_after_the_model_has_moved():
    model, x = small_model().cpu(), drawn(4, 16)
    ASP.init_model_for_pruning(model, lambda it: it > 0, allow_permutation=False)
    reference = copy.deepcopy(model.to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    ASP.init_optimizer_for_pruning(optimizer)
    ASP.compute_sparse_masks()

    for layer in reference[0], reference[3]:
        mask = layer.weight > 0
        layer.weight.data *= mask
        layer.weight.register_hook(lambda grad, mask=mask: grad * mask)
    train(model, optimizer, x)
    train(reference, torch.optim.SGD(reference.parameters(), 0.5, momentum=0.9), x)
    assert_close(list(model.parameters()), list(reference.parameters()))
    assert_close(model[0].weight.grad, reference[0].weight.grad)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        scheduler.step()


def test_a_checkpoint_resumes_sparse():
    x, model = drawn(4, 16), small_model()
    optimizer = kt.Adam(model.parameters())
    train(model, optimizer, x)
    ASP.prune_trained_model(model, optimizer)
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
    train(model, optimizer, x)
    assert is_two_of_four(model[0].weight) and is_two_of_four(model[3].weight)

    forget_model()
    resumed = small_model()
    optimizer = kt.Adam(resumed.parameters())
    ASP.init_model_for_pruning(resumed)
    ASP.init_optimizer_for_pruning(optimizer)
    resumed.load_state_dict(saved[0])
    optimizer.load_state_dict(saved[1])
    assert ASP.is_sparsity_enabled()
    train(resumed, optimizer, x)
    assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("norm", "wrap"), [(nn.LayerNorm, nn.DataParallel), (kt.LayerNorm, nn.Sequential)])
def test_permuting_keeps_more_magnitude_and_leaves_training_on_its_course(norm, wrap, tmp_path):
    x, model = drawn(4, 16), small_model(norm)
    reference = copy.deepcopy(model)
    optimizer, reference_optimizer = (kt.Adam(it.parameters(), 0.01) for it in (model, reference))
    train(model, optimizer, x)
    train(reference, reference_optimizer, x)

    ASP.init_model_for_pruning(wrap(model), allow_recompute_mask=True)
    ASP.init_optimizer_for_pruning(optimizer)
    ASP.set_permutation_saving_params(save_permutation_graph=True, permutation_output_dir=str(tmp_path))
    generator = torch.get_rng_state()
    ASP.compute_sparse_masks()
    assert model[3].weight.abs().sum() > (reference[3].weight * create_mask(reference[3].weight)).abs().sum()
    assert "3.weight" in (tmp_path / "model_offline_permutation_graph.json").read_text()
    assert torch.get_rng_state().equal(generator)

    ASP.restore_pruned_weights()
    train(model, optimizer, x)
    train(reference, reference_optimizer, x)
    assert_close(model(x), reference(x))


def test_a_parameter_stays_if_its_optimizers_state_cannot_follow():
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    optimizer.state[model[0].weight]["row_variance"] = drawn(16)
    bias = model[0].bias.clone()
    ASP.prune_trained_model(model, optimizer)
    assert model[0].bias.equal(bias) and is_two_of_four(model[3].weight)


def test_calls_that_cannot_work_say_why():
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.raises(RuntimeError, match="init_model_for_pruning first"):
        ASP.init_optimizer_for_pruning(optimizer)
    with pytest.raises(ValueError, match="Embedding: name them in custom_layer_dict"):
        ASP.init_model_for_pruning(model, whitelist=[nn.Embedding])

    ASP.init_model_for_pruning(model, allow_permutation=False)
    ASP.init_optimizer_for_pruning(optimizer)
    ASP.compute_sparse_masks()
    for call, message in [
        (lambda: ASP.init_model_for_pruning(model), "only one model"),
        (lambda: ASP.init_optimizer_for_pruning(optimizer), "optimizer already"),
        (ASP.compute_sparse_masks, "allow_recompute_mask=True"),
        (ASP.restore_pruned_weights, "allow_recompute_mask=True"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()

    model.state_dict()["0.__weight_mma_mask"].fill_(True)
    with pytest.raises(RuntimeError, match="0::weight is dense"):
        ASP.is_sparsity_enabled()
