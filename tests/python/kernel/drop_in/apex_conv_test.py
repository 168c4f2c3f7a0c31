"""Apex's convolutions, bottleneck blocks, halo exchangers and files."""

import pytest
import torch
import torch.distributed as dist
from conv_test import exact_block, expect_equal, integers_like, reference_block, with_gradients
from halo_test import RANKS, band_of, expect_band_of_block, expect_halos, run_ranks
from machine import DEVICE, HAS_GPU, drawn
from torch.nn import functional
from torch.testing import assert_close

import fast_bottleneck
import fused_conv_bias_relu
import nccl_p2p_cuda
import peer_memory_cuda
from apex.contrib import bottleneck, conv_bias_relu
from apex.contrib.bottleneck.halo_exchangers import HaloPadder
from apex.contrib.gpu_direct_storage import GDSFile
from apex.contrib.peer_memory import PeerHaloExchanger1d, PeerMemoryPool


def exactly(got, want):
    assert_close(got, want, rtol=0, atol=0, check_dtype=False)


def test_the_fused_convolutions_match_pytorch():
    x, weight, bias, scale = (
        integers_like(*it) for it in ((2, 8, 7, 7), (16, 8, 3, 3), *[(1, 16, 1, 1)] * 2)
    )
    mask = (drawn(2, 16, 4, 4) > 0).to(torch.int8)

    def bare(x, weight):
        return functional.conv2d(x, weight, None, 2, 1)

    inputs = [x, weight, bias]
    expect_equal(lambda *it: conv_bias_relu.ConvBias(*it, 1, 2), lambda x, w, b: bare(x, w) + b, inputs)
    expect_equal(
        lambda *it: conv_bias_relu.ConvBiasReLU(*it, 1, 2), lambda x, w, b: (bare(x, w) + b).relu(), inputs
    )
    expect_equal(
        lambda *it: conv_bias_relu.ConvBiasMaskReLU(*it, mask, 1, 2),
        lambda x, w, b: ((bare(x, w) + b) * mask).relu(),
        inputs,
    )
    expect_equal(
        lambda *it: conv_bias_relu.ConvFrozenScaleBiasReLU(*it, scale, bias, 1, 2),
        lambda x, w: (bare(x, w) * scale + bias).relu(),
        inputs[:2],
    )

    dy, extension = integers_like(2, 16, 4, 4), fused_conv_bias_relu
    (y,) = extension.forward_no_relu(inputs, 1, 2)
    exactly(
        [y, *extension.backward_no_relu([x, weight, dy], 1, 2)],
        with_gradients(lambda *it: conv_bias_relu.ConvBias(*it, 1, 2), inputs, dy),
    )
    (y,) = extension.forward(inputs, 1, 2)
    exactly(
        [y, *extension.backward([x, weight, y, dy], 1, 2)],
        with_gradients(lambda *it: conv_bias_relu.ConvBiasReLU(*it, 1, 2), inputs, dy),
    )
    exactly(extension.forward_mask([*inputs, mask], 1, 2), [y * mask])
    y = extension.forward_cscale_cbias_relu([x, weight, scale, bias], 1, 2)
    exactly(
        [y, *extension.backward_cscale_cbias_relu([x, weight, scale, y, dy], 1, 2)],
        with_gradients(
            lambda *it: conv_bias_relu.ConvFrozenScaleBiasReLU(*it, scale, bias, 1, 2), inputs[:2], dy
        ),
    )


def nhwc(image):
    return image.permute(0, 2, 3, 1)


def as_function(block, scales, biases):
    """Returns a function of a block's input and weights, in PyTorch's order of axes."""
    block.to(DEVICE, torch.float16)
    for norm, scale, bias in zip(
        [block.bn1, block.bn2, block.bn3, *list(block.downsample or ())[1:]], scales, biases, strict=True
    ):
        (
            norm.weight.copy_(2 * scale),
            norm.running_var.fill_(4),
            norm.running_mean.fill_(1),
            norm.bias.copy_(bias + scale),
        )
    names = ["conv1.weight", "conv2.weight", "conv3.weight", "downsample.0.weight"]

    def function(*inputs):
        x, *weights = map(nhwc, inputs) if block.explicit_nhwc else inputs
        y = torch.func.functional_call(block, dict(zip(names, weights, strict=False)), x)
        return y.permute(0, 3, 1, 2) if block.explicit_nhwc else y

    return function


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("options", [{}, {"use_cudnn": True}, {"use_cudnn": True, "explicit_nhwc": True}])
def test_the_block_matches_pytorch(stride, options):
    weights, scales, biases = exact_block(16, 8, 16, stride == 2)
    block = bottleneck.Bottleneck(16, 8, 16, stride, **options)
    fold_again = block.to(DEVICE, torch.float16).get_scale_bias_callable() if stride == 2 else lambda: None
    function = as_function(block, scales, biases)
    fold_again()
    expect_equal(
        function,
        lambda x, *it: reference_block(x, it, scales, biases, stride),
        [integers_like(2, 16, 6, 5, bound=1), *weights],
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_the_blocks_extension_matches_pytorch(stride):
    weights, scales, biases = exact_block(16, 8, 16, stride == 2)
    x, dy = integers_like(2, 16, 6, 6, bound=1), integers_like(2, 16, 6 // stride, 6 // stride, bound=1)
    vectors = [it.view(1, -1, 1, 1) for it in (*scales, *biases)]
    factors, terms = vectors[: len(scales)], vectors[len(scales) :]
    inputs = [x, *weights[:3], *factors[:3], *terms[:3]]
    hidden1, hidden2, y = fast_bottleneck.forward(
        False, stride, [*inputs, *weights[3:], *factors[3:], *terms[3:]]
    )
    dz = [dy * (y > 0) * it for it in (*factors, 1)[2:4]]
    gradients = fast_bottleneck.backward(False, stride, [*inputs, *dz, hidden1, hidden2, *weights[3:]])
    want = with_gradients(
        lambda x, *it: reference_block(x, it, scales, biases, stride), [x, *weights], dy, torch.float64
    )
    exactly([y, *gradients], want)


def use_every_exchanger(rank):
    ranks = list(range(RANKS))
    pool = PeerMemoryPool(256, 1 << 20)
    views = pool.allocate_peer_tensors([1, 4, 2, 3], torch.float32, True, False)
    assert len(views) == RANKS and views[rank].stride() == (24, 1, 12, 4)

    exchanger = PeerHaloExchanger1d(ranks, rank, pool, 2)
    expect_halos(exchanger, rank, 2, 2, torch.float16, torch.contiguous_format)
    expect_halos(lambda x: exchanger(nhwc(x), False, True), rank, 3, 2, torch.float16, torch.channels_last)

    exchangers = [
        bottleneck.HaloExchangerPeer(ranks, rank, pool, True),
        bottleneck.HaloExchangerAllGather(ranks, rank, None),
    ]
    exchangers += [bottleneck.HaloExchangerSendRecv(ranks, rank)] if HAS_GPU else []
    for exchanger in exchangers:
        whole = integers_like(1, 2 * RANKS, 3, 8)
        padded = HaloPadder(exchanger)(band_of(whole, rank, 1), 1, True, True)
        exactly(padded, functional.pad(whole, (0, 0, 0, 0, 1, 1))[:, 2 * rank : 2 * rank + 4])

        weights, scales, biases = exact_block(16, 8, 16, True)
        options = {"use_cudnn": True, "explicit_nhwc": True}
        split = bottleneck.SpatialBottleneck(
            16, 8, 16, 2, **options, spatial_parallel_args=(RANKS, rank, None, exchanger, 1, False)
        )
        blocks = [
            as_function(it, scales, biases)
            for it in (split, bottleneck.SpatialBottleneck(16, 8, 16, 2, **options))
        ]
        expect_band_of_block(*blocks, rank, [integers_like(1, 16, 4 * RANKS, 5, bound=1), *weights])

    raw = peer_memory_cuda.allocate_raw(1 << 16)
    handles = [torch.empty(128, dtype=torch.uint8) for _ in ranks]
    dist.all_gather(handles, peer_memory_cuda.get_raw_ipc_address(raw))
    buffers = [
        peer_memory_cuda.blob_view_half(it, [1, 1, 1, 8], False)
        for it in peer_memory_cuda.get_raw_peers(torch.stack(handles), rank, raw)
    ]

    def push_and_pull(x):
        top = (rank == 0, x[:, :, 1:2], buffers[rank], buffers[rank - 1], x[:, :, :1])
        bottom = (rank == RANKS - 1, x[:, :, -2:-1], buffers[rank], buffers[(rank + 1) % RANKS], x[:, :, -1:])
        peer_memory_cuda.push_pull_halos_1d(False, False, 0, rank, *top, *bottom)

    expect_halos(push_and_pull, rank, 2, 1, torch.float16, torch.channels_last)
    dist.barrier()
    peer_memory_cuda.free_raw(raw)


def test_ranks_exchange_halos_in_every_way(tmp_path):
    run_ranks(tmp_path, use_every_exchanger)


def test_a_rank_can_be_its_own_neighbour():
    left, right = drawn(1, 1, 4, 8), drawn(1, 1, 4, 8)
    handle = nccl_p2p_cuda.init_nccl_comm(nccl_p2p_cuda.get_unique_nccl_id(1), 0, 1)
    exactly(nccl_p2p_cuda.left_right_halo_exchange(handle, 0, 0, left, right), [right, left])
    exactly(nccl_p2p_cuda.left_right_halo_exchange(handle, -1, -1, left, right), [0 * left] * 2)
    exactly(bottleneck.HaloExchangerNoComm([0], 0).left_right_halo_exchange(left, right), (right, left))
    if HAS_GPU:
        start, end = torch.cuda.Event(True), torch.cuda.Event(True)
        start.record(), nccl_p2p_cuda.add_delay(2_000_000), end.record(), end.synchronize()
        assert start.elapsed_time(end) >= 2


@pytest.mark.parametrize("suffix", ["", "_no_gds"])
def test_a_file_holds_a_tensors_bytes_and_nothing_older(tmp_path, suffix):
    path, x = tmp_path / "tensor", drawn(5, 3, dtype=torch.float64)
    path.write_bytes(bytes(1000))
    with GDSFile(str(path), "wn" if suffix else "w") as file:
        getattr(file, f"save_data{suffix}")(x)
        with pytest.raises(RuntimeError, match="mode 'r'"):
            file.load_data(x)
    assert path.read_bytes() == x.cpu().numpy().tobytes()

    loaded = torch.empty_like(x)
    with GDSFile(str(path), "rn" if suffix else "r") as file:
        getattr(file, f"load_data{suffix}")(loaded)
        with pytest.raises(RuntimeError, match="has only 120"):
            getattr(file, f"load_data{suffix}")(drawn(31))
    exactly(loaded, x)


def test_a_file_has_the_order_of_the_memory_as_in_apex(tmp_path):
    path, x = tmp_path / "tensor", drawn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    with GDSFile(str(path), "w") as file:
        file.save_data(x)
    assert path.read_bytes() == x.permute(0, 2, 3, 1).cpu().numpy().tobytes()
    with GDSFile(str(path), "r") as file:
        file.load_data(loaded := torch.empty_like(x))
    exactly(loaded, x)
    with pytest.raises(ValueError, match="no folder"):
        GDSFile(str(tmp_path / "missing" / "tensor"), "w")
