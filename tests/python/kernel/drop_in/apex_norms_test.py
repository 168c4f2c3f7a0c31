import copy
import inspect

import pytest
import torch
import torch.distributed as dist
from distributed_test import RANKS, run_rank, train, whole_and_own_batch
from machine import DEVICE, autocast, drawn
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import bnp
import cudnn_gbn_lib
import fast_layer_norm
import fused_layer_norm_cuda
import group_norm_v2_cuda
import syncbn
from apex import normalization, parallel
from apex.contrib.cudnn_gbn import GroupBatchNorm2d
from apex.contrib.group_norm import GroupNorm
from apex.contrib.groupbn import BatchNorm2d_NHWC
from apex.contrib.layer_norm.layer_norm import FastLayerNorm, FastLayerNormFN
from apex.normalization.fused_layer_norm import FusedLayerNormAffineFunction

NORMS = [
    (normalization.FusedLayerNorm, nn.LayerNorm, {}),
    (normalization.FusedLayerNorm, nn.LayerNorm, {"elementwise_affine": False}),
    (normalization.FusedRMSNorm, nn.RMSNorm, {}),
    (normalization.FusedRMSNorm, nn.RMSNorm, {"elementwise_affine": False}),
    (normalization.MixedFusedLayerNorm, nn.LayerNorm, {}),
    (normalization.MixedFusedRMSNorm, nn.RMSNorm, {}),
    (FastLayerNorm, nn.LayerNorm, {}),
]
every_norm = pytest.mark.parametrize(("kind", "twin", "settings"), NORMS)


def loaded_from(theirs, ours):
    for param in theirs.to(DEVICE).parameters():
        nn.init.uniform_(param, 0.5, 1.5)
    ours.to(DEVICE).load_state_dict(theirs.state_dict())
    return ours, theirs


def both_passes(function, dy, *inputs):
    y = function(*inputs)
    parameters = function.parameters() if isinstance(function, nn.Module) else ()
    return y, *torch.autograd.grad(y, (*inputs, *parameters), dy)


@every_norm
@pytest.mark.parametrize("memory_efficient", [False, True])
def test_a_norm_follows_pytorchs(kind, twin, settings, memory_efficient):
    ours, theirs = loaded_from(
        twin(16, 1e-5, **settings), kind(16, memory_efficient=memory_efficient, **settings)
    )
    x, dy = drawn(16, 6).T.requires_grad_(), drawn(6, 16)
    assert_close(both_passes(ours, dy, x), both_passes(theirs, dy, x))

    y = ours(x)
    assert y.grad_fn.saved_tensors[0].data_ptr() == (y if memory_efficient else x).data_ptr()


@every_norm
def test_a_norm_runs_pytorchs_operators_where_no_kernel_can(kind, twin, settings):
    ours, theirs = loaded_from(twin(16, 1e-5, **settings), kind(16, **settings))
    x = drawn(6, 16)
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for module in (compiled, torch.jit.trace(ours, x), torch.export.export(ours, (x,)).module()):
        assert_close(module(x), theirs(x))
    if kind is not FastLayerNorm:
        assert_close(torch.jit.script(ours)(x), theirs(x))
    assert_close(ours.double()(x.double()), theirs.double()(x.double()))
    torch.compiler.reset()


@every_norm
def test_a_norms_type_is_the_same_when_it_is_compiled(kind, twin, settings):
    norm, x = kind(16, **settings).to(DEVICE), drawn(4, 16, dtype=torch.bfloat16)
    wanted = torch.bfloat16 if kind.__name__.startswith("Fused") else torch.float32
    assert norm(x).dtype == torch.compile(norm, backend="eager")(x).dtype == wanted
    with autocast(torch.float16):
        assert norm(x).dtype == torch.float16
    torch.compiler.reset()


def test_an_rms_norm_narrows_a_float32_input_as_t5s_own_does():
    norm, x = normalization.FusedRMSNorm(16).to(DEVICE).half(), drawn(4, 16)
    assert [it(x).dtype for it in (norm, torch.jit.trace(norm, x), torch.jit.script(norm))] == [
        torch.float16
    ] * 3


def test_a_small_weight_beside_a_large_bias_does_not_spoil_a_memory_efficient_norm():
    ours, theirs = loaded_from(nn.LayerNorm(16), normalization.FusedLayerNorm(16, memory_efficient=True))
    ours.weight.data[3] = theirs.weight.data[3] = 1e-5
    x, dy = drawn(6, 16).requires_grad_(), drawn(6, 16)

    # Rounding y to float32 moves that column's normalised input by up to 6e-8 / 1e-5.
    assert_close(both_passes(ours, dy, x), both_passes(theirs, dy, x), atol=6 * 6e-3, rtol=0)


@pytest.mark.parametrize("kind", [normalization.FusedLayerNorm, normalization.FusedRMSNorm])
def test_only_a_weight_of_zero_makes_a_memory_efficient_norm_give_nan(kind):
    norm, x = kind(16, memory_efficient=True).to(DEVICE).half(), drawn(6, 16).half().requires_grad_()
    norm.weight.data[:2] = torch.tensor([-(2**-22), 0])
    assert both_passes(norm, x, x)[2].isnan().tolist() == [False, True] + [False] * 14


def test_megatron_finds_memory_efficient_among_the_positional_parameters():
    x, weight, bias = drawn(4, 16), drawn(16), drawn(16)
    for function, shape in ((FusedLayerNormAffineFunction, [[16]]), (FastLayerNormFN, [])):
        assert inspect.getfullargspec(function.forward).args[-1] == "memory_efficient"
        y = function.apply(x.requires_grad_(), weight, bias, *shape, 1e-5)
        wanted = functional.layer_norm(x, [16], weight, bias)
        assert_close([y, *torch.autograd.grad(y, x, x)], [wanted, *torch.autograd.grad(wanted, x, x)])


def test_the_norms_extensions_give_their_results_in_apexs_order():
    x, dy, weight, bias = drawn(6, 16), drawn(6, 16), drawn(16), drawn(16)
    inputs = [it.requires_grad_() for it in (x, weight, bias)]
    y, *gradients = both_passes(lambda x, *rest: functional.layer_norm(x, [16], *rest), dy, *inputs)
    mean, rstd = x.mean(1), (x.var(1, correction=0) + 1e-5).rsqrt()

    assert_close(fused_layer_norm_cuda.forward_affine(x, [16], weight, bias, 1e-5), [y, mean, rstd])
    assert_close(
        fused_layer_norm_cuda.backward_affine(dy, mean, rstd, x, [16], weight, bias, 1e-5), gradients
    )
    assert_close(fast_layer_norm.ln_fwd(x, weight, bias, 1e-5), [y, mean, rstd])
    *results, dweight_parts, dbias_parts = fast_layer_norm.ln_bwd(dy, x, mean, rstd, weight, None, False)
    assert_close([*results, dweight_parts.sum(0), dbias_parts.sum(0)], [*gradients, *gradients[1:]])

    y, *gradients = both_passes(lambda x, w: functional.rms_norm(x, [16], w, 1e-5), dy, x, weight)
    result, rstd = fused_layer_norm_cuda.rms_forward_affine(x, [16], weight, 1e-5)
    assert_close(
        [result, *fused_layer_norm_cuda.rms_backward_affine(dy, rstd, x, [16], weight, 1e-5)], [y, *gradients]
    )


def test_group_norm_keeps_its_type_and_layout_and_compiles_as_one_graph():
    ours, theirs = loaded_from(nn.GroupNorm(2, 8), GroupNorm(2, 8, act="swish"))
    x = drawn(2, 8, 2, 4).to(memory_format=torch.channels_last).requires_grad_()
    dy = drawn(*x.shape)
    wanted = both_passes(nn.Sequential(theirs, nn.SiLU()), dy, x)
    assert_close(both_passes(torch.compile(ours, fullgraph=True, backend="aot_eager"), dy, x), wanted)
    with autocast(torch.float16):
        y = ours(x.half())
    assert (y.dtype, y.stride()) == (torch.float16, x.stride())

    sums, settings = x.new_empty(8), (1e-5, True, 2)
    y = group_norm_v2_cuda.gn(x, ours.weight, ours.bias, *settings, mean_var_out=sums)
    assert_close([y, *group_norm_v2_cuda.gn_bwd(dy, x, ours.weight, ours.bias, sums, *settings)], wanted)
    with pytest.raises(ValueError, match="act is 'gelu'"):
        GroupNorm(2, 8, act="gelu")


def added_and_rectified(norm):
    """Returns a function of two tensors with the channels last."""
    return lambda x, z: (norm(x.movedim(-1, 1)).movedim(1, -1) + z).relu()


@pytest.mark.parametrize(
    "make",
    [lambda: parallel.SyncBatchNorm(8, channel_last=True, fuse_relu=True), lambda: BatchNorm2d_NHWC(8, True)],
)
def test_a_batch_norm_adds_and_rectifies(make):
    ours, theirs = loaded_from(nn.BatchNorm2d(8), make())
    x, z, dy = (drawn(3, 2, 2, 8).requires_grad_() for _ in range(3))
    for is_training in (True, False):
        wanted = both_passes(added_and_rectified(theirs.train(is_training)), dy, x, z)
        assert_close(both_passes(ours.train(is_training), dy, x, z)[:3], wanted)
        assert_close(ours.state_dict(), theirs.state_dict())
    assert_close(ours.double()(x.double(), z.double()).float(), wanted[0])


def test_the_batch_norms_extensions_follow_pytorch():
    norm = loaded_from(nn.BatchNorm2d(8), nn.BatchNorm2d(8))[0]
    weight, bias = norm.parameters()
    x, z, dy = (drawn(3, 2, 2, 8).requires_grad_() for _ in range(3))
    y, dx, dz, dweight, dbias = both_passes(
        lambda x, z, *_: added_and_rectified(norm)(x, z), dy, x, z, weight, bias
    )

    tensors = weight, bias, torch.zeros_like(bias), torch.ones_like(bias), *drawn(2, 8)
    rest = x.new_empty(6, dtype=torch.int32), None, 0.1, 1e-5, *[None] * 4, 1, None, 1, 1, False
    assert_close(bnp.bn_addrelu_fwd_nhwc(x, z, *tensors, *rest), y)
    assert_close(bnp.bn_addrelu_bwd_nhwc(x, dy, *tensors, *rest), [dx, dz, dweight, dbias])
    assert_close(tensors[2:4], (norm.running_mean, norm.running_var))
    first = x.movedim(-1, 1)
    assert_close((cudnn_gbn_lib.forward(first, *tensors, 0.1, 1e-5, 1, 0, []).movedim(1, -1) + z).relu(), y)
    results = cudnn_gbn_lib.backward(first, dz.movedim(-1, 1), weight, *tensors[4:], 1e-5, 1, 0, [])
    assert_close(results, [dx.movedim(-1, 1), dweight, dbias])

    parts = [syncbn.welford_mean_var_c_last(it) for it in (x[:1], x[1:])]
    counts = torch.tensor([4, 8], dtype=torch.int32, device=DEVICE)
    mean, variance, rstd = syncbn.welford_parallel(*map(torch.stack, zip(*parts, strict=True)), counts, 1e-5)
    assert_close(variance, x.var((0, 1, 2)))
    assert_close(syncbn.batchnorm_forward_c_last(x, z, mean, rstd, weight, bias, True), y)
    assert_close(syncbn.relu_bw_c_last(dy, x, z, mean, rstd, weight, bias), dz)
    *sums, summed_weight, summed_bias = syncbn.reduce_bn(dz.movedim(-1, 1), first, mean, rstd, weight)
    result = syncbn.batchnorm_backward_c_last(dz, x, mean, rstd, weight, *sums, counts)
    assert_close([result, summed_weight, summed_bias], [dx, dweight, dbias])


def with_shared_statistics():
    alone = nn.Sequential(nn.Linear(16, 8, bias=False), nn.BatchNorm1d(8)).to(DEVICE)
    models = [
        parallel.convert_syncbn_model(copy.deepcopy(alone), parallel.create_syncbn_process_group(RANKS))
    ]
    for norm in (BatchNorm2d_NHWC(8, bn_group=RANKS), GroupBatchNorm2d(8, RANKS)):
        models.append(nn.Sequential(copy.deepcopy(alone[0]), norm).to(DEVICE))
    assert type(models[0][1]) is parallel.SyncBatchNorm

    whole, own = whole_and_own_batch()
    train(alone, torch.optim.SGD(alone.parameters(), 0.5), whole)
    for model in models:
        train(nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 0.5), own)
        assert_close(model.state_dict(), alone.state_dict())
    with pytest.raises(ValueError, match="must divide the world's"):
        GroupBatchNorm2d(8, dist.get_world_size() + 1)


def test_ranks_share_their_statistics(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, (with_shared_statistics, tmp_path / "store"), RANKS)
