"""Runs formulas and sampling on PyTorch's tensors."""

import pytest
import torch
from machine import drawn
from torch.testing import assert_close

import kiln
from kiln import ops


def test_a_formula_takes_mixed_strided_and_broadcast_tensors():
    x, bias, keep = drawn(40, 24).T, drawn(40, dtype=torch.bfloat16), drawn(24, 1) > 0
    y, total = drawn(24, 40), drawn(40)
    ops.map(
        "y = keep ? x * scale + bias : 0; total = y",
        inputs={"x": x, "bias": bias, "keep": keep},
        scalars={"scale": 2},
        outputs={"y": y},
        sums={"total": total},
    )
    assert_close(y, torch.where(keep, x * 2 + bias, 0))
    assert_close(total, y.sum(0))


def test_an_element_that_the_formula_skips_is_left_out_of_a_maximum():
    x, most = -1 - drawn(50).abs(), drawn(1)
    ops.map("if (x < -2) most = x", inputs={"x": x}, maxima={"most": most})
    assert most == x[x < -2].max()


def test_convert_refuses_to_leave_other_values_than_0_and_1_in_a_bool():
    with pytest.raises(TypeError, match="y has the dtype"):
        ops.convert(drawn(8), y=drawn(8) > 0)


def test_sample_allocates_its_tokens():
    logits = drawn(3, 20)
    assert_close(ops.sample(logits, temperature=0), logits.argmax(1))


def test_autograd_learns_that_an_output_was_overwritten():
    y = drawn(8).requires_grad_().exp()
    ops.map("y = 1", outputs={"y": y.detach()})
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_mistakes_get_messages():
    x = drawn(8)
    with pytest.raises(TypeError, match="inputs must be a dict"):
        ops.map("y = x", inputs=[x], outputs={"y": x})
    with pytest.raises(kiln.CompileError, match=r"undefined|not declared|undeclared"):
        ops.map("y = z", inputs={"x": x}, outputs={"y": x})
