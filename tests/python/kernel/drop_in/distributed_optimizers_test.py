"""The sharded Adam and LAMB train as one process with all ranks' gradients does."""

import warnings

import pytest
import sharded_adam_scenarios
import sharded_lamb_scenarios
import torch
import torch.distributed as dist
from machine import HAS_GPU, needs_gpu

SCENARIOS = [*sharded_adam_scenarios.SCENARIOS, *sharded_lamb_scenarios.SCENARIOS]


def run_rank(rank, ranks, scenarios, store):
    if HAS_GPU:
        torch.cuda.set_device(rank)
    dist.init_process_group("nccl" if HAS_GPU else "gloo", f"file://{store}", rank=rank, world_size=ranks)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The buckets are|GradScaler is going to stop")
            for scenario in scenarios:
                torch.manual_seed(0)
                scenario()
        dist.barrier()
    finally:
        dist.destroy_process_group()


def train_in_a_graph():
    """Replays whole steps. The capture uses the stream of the autograd nodes that hold the hooks."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        run = sharded_adam_scenarios.Run(capturable=True, **sharded_adam_scenarios.CONTIGUOUS).train()
        with torch.cuda.graph(graph, stream=stream):
            run.optimizer.zero_grad()
            sum(it.sum() for it in run.params).backward()
            run.optimizer.step()
        for _ in range(2):
            graph.replay()
            run.follow([1] * len(run.params))
        run.check()


@pytest.fixture(autouse=True)
def over_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.mark.parametrize(
    "scenario",
    [*SCENARIOS, pytest.param(train_in_a_graph, marks=needs_gpu)],
    ids=lambda it: f"{it.__module__}.{it.__name__}",
)
def test_one_rank(scenario, tmp_path):
    run_rank(0, 1, [scenario], tmp_path / "store")


@pytest.mark.skipif(HAS_GPU and torch.cuda.device_count() < 2, reason="NCCL takes one rank for each GPU")
def test_two_ranks(tmp_path):
    """Runs all scenarios in one pair of processes, because starting them takes longer than the scenarios."""
    torch.multiprocessing.spawn(run_rank, (2, SCENARIOS, tmp_path / "store"), 2)
