"""The extension modules of `apex.contrib.optimizers` take Apex's arguments in Apex's order."""

import pytest
import torch
from contrib_references import BETAS, EPS, State
from machine import DEVICE, drawn, integers
from torch.testing import assert_close

import distributed_adam_cuda
import distributed_lamb_cuda
import fused_adam_cuda
import fused_lamb_cuda

CHUNK = 65536


def flag(value=0):
    return integers([value], torch.int32)


def floats(*values):
    return torch.tensor(values, device=DEVICE)


def start(dtype=torch.float32):
    """Returns a reference, and a parameter, its two moments and a gradient."""
    p, g = drawn(2, 33, dtype=dtype)
    return State(p), p, torch.zeros_like(p), torch.zeros_like(p), g


@pytest.mark.parametrize("mode", [0, 1])
def test_sharded_adam_copies_or_works_in_place(mode):
    states, *lists = zip(start(), start(), strict=True)
    copies = [lists[0][0], lists[0][1].half()]
    distributed_adam_cuda.multi_tensor_fused_adam(
        CHUNK, flag(1), [*lists, copies], floats(0.5), 0.1, *BETAS, EPS, 1, mode, 1, 0.2
    )
    expected = [it.p - 0.1 * it.update(g / 2, 0.2, mode) for it, g in zip(states, lists[3], strict=True)]
    assert_close(list(lists[0]), expected)
    assert_close(copies, [expected[0], expected[1].half()])


@pytest.mark.parametrize("is_skipped", [0, 1])
def test_capturable_adam_obeys_its_flag_with_state_in_float16(is_skipped):
    state, p, m, v, g = start(torch.float16)
    lists = [[p], [m], [v], [g], [p]]
    distributed_adam_cuda.multi_tensor_fused_adam_capturable(
        CHUNK, flag(is_skipped), lists, floats(1.0), floats(0.1), *BETAS, EPS, flag(1), 1, 1, 0.0
    )
    if not is_skipped:
        state.p -= 0.1 * state.update(g.float(), 0)
    assert_close([p, m, v], [it.half() for it in (state.p, state.m, state.v)])


def test_remainders_hold_the_rest_of_a_master():
    _, p, m, v, g = start()
    old = p.bfloat16()
    state, new, remainders = State(old), torch.empty_like(old), torch.zeros_like(old, dtype=torch.int16)
    distributed_adam_cuda.multi_tensor_fused_adam_with_param_remainders(
        CHUNK,
        flag(),
        [[old], [remainders], [m], [v], [g], [new]],
        floats(1.0),
        0.1,
        *BETAS,
        EPS,
        1,
        1,
        1,
        0.2,
    )
    assert_close(old.float(), state.p, rtol=0, atol=0)
    master = (new.float().view(torch.int32) + remainders).view(torch.float32)
    assert_close(master, state.p - 0.1 * state.update(g, 0.2))


def test_sharded_lamb_takes_a_step_in_two_stages():
    state, p, m, v, g = start()
    u, copy, norm, decay = torch.empty_like(p), p.half(), 4 * g.norm().view(1), floats(0.2)
    settings = (
        floats(BETAS[0]),
        floats(BETAS[1]),
        floats(1 - BETAS[0]),
        flag(1),
        flag(1),
        floats(EPS),
        1,
        decay,
    )
    distributed_lamb_cuda.multi_tensor_lamb_compute_update_term(
        CHUNK, flag(), [[4 * g], [p], [m], [v], [u]], *settings, floats(4.0), norm, 1.0
    )
    norms = p.norm().view(1), floats(7.0, u.norm()), integers([1])
    distributed_lamb_cuda.multi_tensor_lamb_update_weights(
        CHUNK, flag(), [[u], [p], [copy]], *norms, floats(0.1), decay, norm, False
    )
    state.lamb(g / g.norm(), 0.1, 0.2)
    assert_close([p, m, copy], [state.p, state.m, state.p.half()])


def test_deprecated_lamb_clips_by_the_given_norm():
    state, p, m, v, g = start()
    fused_lamb_cuda.lamb(CHUNK, flag(), [[g], [p], [m], [v]], 0.1, *BETAS, EPS, 1, 1, 0.2, 1, 1, 8.0, 2.0)
    state.lamb(g / 4, 0.1, 0.2)
    assert_close([p, m], [state.p, state.m])


@pytest.mark.parametrize("mode", [0, 1])
def test_deprecated_adam_takes_one_tensor_or_lists(mode):
    state, p, m, v, g = start()
    copy = p.half()
    fused_adam_cuda.adam(p, torch.tensor([]), m, v, g, 0.1, *BETAS, EPS, 2.0, 1, mode, 1, 0.2)
    for step, copies in [(2, []), (3, [[copy]])]:
        lists = [[p], [m], [v], [g], *copies]
        fused_adam_cuda.adam_mt(CHUNK, flag(), lists, 0.1, *BETAS, EPS, 2.0, step, mode, 1, 0.2)

    for _ in range(3):
        state.older_adam(g / 2, 0.1, 0.2, eps_inside=mode == 0)
    assert_close([p, copy], [state.p, state.p.half()])


def test_a_reversible_step_that_overflows_is_found_and_undone():
    state, p, m, v, g = start()
    g[5] = torch.inf
    copy, overflow, settings = p.to(torch.uint8), flag(), (0.1, *BETAS, EPS, 1.0, 1, 1, 1, 0.2)
    fused_adam_cuda.reversible_adam(p, copy, m, v, g, *settings)
    fused_adam_cuda.maybe_adam_undo(overflow, p, m, v, g, *settings)
    assert (p != state.p).sum() == len(p) - 1

    fused_adam_cuda.strided_check_finite(overflow, copy, len(p), 1)
    fused_adam_cuda.maybe_adam_undo(overflow, p, m, v, g, *settings)
    assert_close([p, m, v], [state.p, state.m, state.v])


def test_casts_obey_the_flag_and_keep_every_byte():
    every = torch.arange(256, device=DEVICE).to(torch.uint8)
    copy, halves = torch.zeros_like(every), torch.zeros_like(every, dtype=torch.float16)
    for target in (copy, halves):
        fused_adam_cuda.maybe_cast_mt(CHUNK, flag(1), [[every], [target]])
        assert not target.any()

    fused_adam_cuda.maybe_cast_mt(CHUNK, flag(), [[every], [copy]])
    fused_adam_cuda.maybe_cast(torch.tensor([]), every, halves)
    assert_close([copy, halves], [every, every.view(torch.float8_e5m2).half()], equal_nan=True)
    with pytest.raises(ValueError, match=r"has lengths \[1\]"):
        fused_adam_cuda.maybe_cast_mt(CHUNK, flag(), [[every]])
