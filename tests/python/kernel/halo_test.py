"""Ranks that are processes, which share one GPU if there is no more."""

import functools
import os
import time

import pytest
import torch
import torch.distributed as dist
from conv_test import exact_block, integers_like, with_gradients
from machine import DEVICE, HAS_GPU, needs_gpu
from torch.nn import functional
from torch.testing import assert_close

import kiln
import kiln.torch as kt

RANKS = 3
WAYS = ["peers", pytest.param("nccl", marks=needs_gpu)]


def run_rank(rank, scenario, arguments, store):
    # NCCL refuses two ranks on one GPU, unless it takes them for two machines.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    if HAS_GPU:
        torch.cuda.set_device(rank % torch.cuda.device_count())
        if torch.cuda.device_count() < RANKS:
            os.environ["NCCL_HOSTID"] = f"rank{rank}"
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    scenario(rank, *arguments)
    dist.barrier()


def run_ranks(folder, scenario, *arguments):
    torch.multiprocessing.spawn(run_rank, (scenario, arguments, folder / "store"), RANKS)


def neighbours_through(way, **options):
    return kt.connect_neighbours(most_halo_bytes=1 << 20 if way == "peers" else None, **options)


def band_of(image, rank, dim=2):
    return image.chunk(RANKS, dim)[rank]


def expect_halos(exchange, rank, dim, halo, dtype, layout):
    """`exchange` must give this rank its part of the whole image with zeros around it."""
    whole = integers_like(2, 24, 4 * RANKS, 3 * RANKS, bound=100).to(dtype)
    padding = (0, 0, halo, halo) if dim == 2 else (halo, halo)
    own = whole.shape[dim] // RANKS
    x = functional.pad(band_of(whole, rank, dim), padding, value=7).to(memory_format=layout)
    exchange(x)
    assert_close(x, functional.pad(whole, padding).narrow(dim, rank * own, own + 2 * halo), rtol=0, atol=0)


def expect_band_of_block(block, whole_block, rank, inputs):
    """The output and the input's gradient are bands of the whole block's. The weights' gradients add up."""
    dy = integers_like(*whole_block(*inputs).shape, bound=1)
    want = with_gradients(whole_block, inputs, dy)
    got = with_gradients(block, [band_of(inputs[0], rank), *inputs[1:]], band_of(dy, rank))
    sums = [it.cpu().contiguous() for it in got[2:]]
    for it in sums:
        dist.all_reduce(it)
    assert_close(got[:2], [band_of(it, rank) for it in want[:2]], rtol=0, atol=0)
    assert_close(sums, [it.cpu() for it in want[2:]], rtol=0, atol=0)


def exchange_halos_and_split_blocks(rank, way):
    neighbours = neighbours_through(way)
    for step in range(12):
        dim, halo = 2 + step % 2, 1 + step % 3
        layout = torch.channels_last if (step + rank) % 3 else torch.contiguous_format
        dtype = (torch.float16, torch.float32, torch.int8, torch.float64)[step % 4]
        time.sleep(0.02 * (step % RANKS == rank))
        expect_halos(
            functools.partial(kt.halo_exchange_, neighbours=neighbours, dim=dim, halo=halo),
            rank,
            dim,
            halo,
            dtype,
            layout,
        )

    for options in ({}, {"stride": 2}, {"stride": 2, "stride_in_middle": True}):
        weights, scales, biases = exact_block(16, 8, 16, bool(options))
        expect_band_of_block(
            lambda x, *it: kt.bottleneck(x, it, scales, biases, neighbours=neighbours, **options),  # noqa: B023
            lambda x, *it: kt.bottleneck(x, it, scales, biases, **options),  # noqa: B023
            rank,
            [integers_like(2, 16, 4 * RANKS, 5, bound=1), *weights],
        )

    if HAS_GPU:
        x, graph = torch.zeros(3, 8, device=DEVICE), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            kt.halo_exchange_(x, neighbours, dim=0)
        for step in range(3):
            x[1] = 10 * step + rank
            graph.replay()
            assert x[:, 0].tolist() == [
                (10 * step + it) * (0 <= it < RANKS) for it in (rank - 1, rank, rank + 1)
            ]
        del graph
    neighbours.check()


@pytest.mark.parametrize("way", WAYS)
def test_ranks_get_their_parts_of_the_whole(tmp_path, way):
    run_ranks(tmp_path, exchange_halos_and_split_blocks, way)


def write_to_the_next_rank(rank):
    pool = kt.PeerPool(1024, 1024)
    assert (pool.rank, pool.ranks) == (rank, RANKS)
    tensors = pool.tensors((2, 3), torch.int32, resettable=True)
    tensors[(rank + 1) % RANKS].fill_(rank + 1)
    kiln.synchronize()
    dist.barrier()
    assert tensors[rank].tolist() == [[(rank - 1) % RANKS + 1] * 3] * 2
    with pytest.raises(ValueError, match="768 of 1024 left"):
        pool.tensors((1024,), torch.uint8, resettable=True)
    pool.reset()
    assert pool.tensors((1024,), torch.uint8, resettable=True)[rank].data_ptr() == tensors[rank].data_ptr()
    dist.barrier()


def test_ranks_reach_each_others_pools(tmp_path):
    run_ranks(tmp_path, write_to_the_next_rank)


def lose_the_first_rank(rank, way, dies):
    timeout = 10 if way == "nccl" else 3
    x = torch.ones(3, 8, device=DEVICE)
    kt.halo_exchange_(x, neighbours_through("peers"), dim=0)  # No rank is then late for compiling.
    kiln.synchronize()
    neighbours = neighbours_through(way, timeout=timeout)
    if dies:
        kt.halo_exchange_(x, neighbours, dim=0)
        kiln.synchronize()
    dist.barrier()
    if rank == 0:
        time.sleep(0.5 if dies else timeout + 2)
        os._exit(0)

    began = time.monotonic()
    with pytest.raises(kiln.Error, match=f"rank {rank} of 3 can exchange no more") as caught:
        for _ in range(3):
            kt.halo_exchange_(x, neighbours, dim=0)
            kiln.synchronize()
            neighbours.check()
    assert caught.value.code == "peer_failed"
    assert time.monotonic() - began < timeout + 3
    assert x[0].isnan().all()
    assert (x[1] + 1).tolist() == [2] * 8
    time.sleep(1)
    os._exit(0)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dies", [False, True], ids=["never arrives", "dies"])
def test_a_lost_rank_gives_all_others_an_error_in_time(tmp_path, way, dies):
    run_ranks(tmp_path, lose_the_first_rank, way, dies)


def test_neighbours_need_one_way_and_bytes_of_the_right_size():
    with pytest.raises(ValueError, match="exactly one"):
        kiln.Neighbours()
    with pytest.raises(ValueError, match="128 bytes"):
        kiln.Neighbours(nccl_id=b"short")
    with pytest.raises(ValueError, match="must not be negative"):
        kiln.PeerPool(-1)
    with pytest.raises(TypeError, match="neighbours"):
        kiln.ops.halo_exchange(x=integers_like(1, 3), neighbours="left")
    with pytest.raises(ValueError, match="live Neighbours"):
        kiln.ops.halo_exchange(x=integers_like(1, 3), neighbours=1)
    with pytest.raises(ValueError, match="timeout"):
        kiln.Neighbours(nccl_id=bytes(128), timeout=0)


def meet_without_the_first_rank(rank):
    if rank > 0:
        with pytest.raises(kiln.Error, match=r"within 0\.5 s"):
            kt.connect_neighbours(most_halo_bytes=1024, timeout=0.5)
    dist.barrier()
    x = torch.full((3, 8), float(rank), device=DEVICE)
    kt.halo_exchange_(x, neighbours := kt.connect_neighbours(most_halo_bytes=1024), dim=0)
    assert x[:, 0].tolist() == [it * (0 <= it < RANKS) for it in (rank - 1, rank, rank + 1)]
    neighbours.check()


def test_a_meeting_that_a_rank_misses_ends_in_time_and_can_be_held_again(tmp_path):
    run_ranks(tmp_path, meet_without_the_first_rank)


def test_a_block_keeps_its_neighbours_until_its_backward_pass():
    weights, scales, biases = exact_block(16, 8, 16, False)
    x = integers_like(1, 16, 3, 3, bound=1)

    def alone(x):
        pool = kiln.PeerPool(1 << 16)
        pool.connect([pool.handle])
        neighbours = kiln.Neighbours(pool=pool, most_halo_bytes=1024)
        return kt.bottleneck(x, weights, scales, biases, neighbours=neighbours)

    assert_close(
        with_gradients(alone, [x]), with_gradients(lambda x: kt.bottleneck(x, weights, scales, biases), [x])
    )
