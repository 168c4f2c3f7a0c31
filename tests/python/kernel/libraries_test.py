"""Your own kernels and `kiln.ops` give their results on the arrays of each library."""

import numpy
import pytest
import torch
from machine import DEVICE, drawn, needs_gpu
from torch.testing import assert_close

import kiln

# The CPU harness knows no more of a parameter than its size, so the number is given in its own type.
PROGRAM = kiln.Program("""
template <class T>
__global__ void add(const T* x, T* y, long long n) {
  if (threadIdx.x < n) y[threadIdx.x] += x[threadIdx.x];
}
""")


def test_a_kernel_takes_pytorchs_tensors():
    x, y = drawn(20).requires_grad_(), torch.ones(24, device=DEVICE)
    PROGRAM.kernel("add", x.dtype).launch(x, y[4:], numpy.int64(20), grid=1, block=32)
    assert_close(y, torch.cat([y.new_ones(4), x + 1]))


def test_operations_allocate_tensors_and_take_records():
    x, weight = drawn(12, 16), drawn(8, 16)
    y, mean, rstd = kiln.ops.layer_norm(x, mean=True, rstd=True)
    assert_close([y, mean], [(x - x.mean(1, keepdim=True)) * rstd[:, None], x.mean(1)])
    assert_close(kiln.ops.matmul(x, weight, c=True, transpose_b=True), x @ weight.T)
    assert_close(kiln.ops.copy(from_=x.T), x.T)
    assert_close(kiln.ops.list_norm([x, weight], norms=True), torch.stack([x.norm(), weight.norm()]))

    layer = {"weight": weight, "y": drawn(12, 8), "activation": "relu"}
    kiln.ops.mlp(x, layers=[layer])
    assert_close(layer["y"], (x @ weight.T).relu())


def test_an_operation_spoils_a_graph_that_saved_its_output():
    h = drawn(4, 8).requires_grad_() * 1
    loss = h.square().sum()
    kiln.ops.softmax(h, y=h)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_conjugated_view_is_refused():
    z = torch.complex(drawn(8), drawn(8))
    with pytest.raises(ValueError, match="argument 1 is a negated or conjugated view"):
        PROGRAM.kernel("add", "long long").launch(z.conj(), z, numpy.int64(8), grid=1, block=32)
    with pytest.raises(ValueError, match="argument 1 is a negated or conjugated view"):
        PROGRAM.kernel("add", "float").launch(
            z.conj().imag[0][None], drawn(1), numpy.int64(1), grid=1, block=32
        )


def test_the_sparsity_search_returns_a_better_order():
    weight = torch.tensor([[9.0, 9, 9, 9, 1, 1, 1, 1]] * 4, device=DEVICE)
    order = kiln.ops.search_permutation(weight, order=True, escapes=0)
    assert [float(kiln.ops.kept_magnitude(weight, order=it)) for it in (None, order)] == [80, 144]


@needs_gpu
def test_cupys_arrays_use_its_current_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.arange(8, dtype="float32"), cupy.ones(8, "float32")
        stream.begin_capture()  # Work in any other stream would run now, and not with the graph.
        PROGRAM.kernel("add", x.dtype).launch(x, y, 8, grid=1, block=32)
        graph = stream.end_capture()
        for _ in range(2):
            graph.launch()
        assert y.tolist() == [1 + 2 * it for it in range(8)]
        assert cupy.allclose(kiln.ops.softmax(x), cupy.exp(x) / cupy.exp(x).sum())


@needs_gpu
def test_jaxs_arrays_are_only_read(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x, y = pytest.importorskip("jax.numpy").arange(8.0), torch.zeros(8, device=DEVICE)
    add = PROGRAM.kernel("add", y.dtype)
    add.launch(x, y, 8, grid=1, block=32)
    assert y.tolist() == list(range(8))
    with pytest.raises(ValueError, match="argument 2 is read-only"):
        add.launch(y, x, 8, grid=1, block=32)
