import os

import pytest
import torch
from machine import DEVICE, drawn
from torch.testing import assert_close

import kiln
import kiln.torch as kt
from kiln import ops


def test_tensors_go_to_their_offsets_and_come_back(tmp_path):
    path = tmp_path / "größen.bin"
    first, second = drawn(5, 7), drawn(3, 4, dtype=torch.bfloat16).T
    ops.save_tensors(path=path, tensors=[{"tensor": first, "offset": 101}])
    ops.save_tensors(path=path, tensors=[{"tensor": second}])
    assert path.read_bytes()[24:] == bytes(77) + first.cpu().numpy().tobytes()

    loaded = [torch.empty(7, 5, device=DEVICE).T, second.new_empty(4, 3)]
    version = loaded[0]._version
    ops.load_tensors(path=path, tensors=[{"tensor": loaded[0], "offset": 101}, {"tensor": loaded[1]}])
    assert_close(loaded, [first, second], rtol=0, atol=0)
    assert loaded[0]._version > version
    with pytest.raises(ValueError, match="has only 241"):
        ops.load_tensors(path=path, tensors=[{"tensor": first, "offset": 102}])
    with pytest.raises(ValueError, match="offset"):
        ops.save_tensors(path=path, tensors=[{"tensor": first, "offset": -1}])


def test_a_checkpoint_loads_as_safetensors_loads_it(tmp_path):
    theirs = pytest.importorskip("safetensors.torch")
    dtypes = (torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.float64, torch.float8_e4m3fn)
    tensors = {str(it): (torch.randn(3, 5) * 9).to(it) for it in dtypes}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.ones(0, 4), "größe": torch.randn(700_001)}
    theirs.save_file(tensors, tmp_path / "model.safetensors")

    loaded = kt.load_safetensors(tmp_path, DEVICE)
    assert {name: (it.dtype, it.shape) for name, it in loaded.items()} == {
        name: (it.dtype, it.shape) for name, it in tensors.items()
    }
    assert all(loaded[name].cpu().double().equal(it.double()) for name, it in tensors.items())


def test_a_file_that_is_no_checkpoint_is_refused(tmp_path):
    (tmp_path / "bad").write_bytes(b"1234")
    with pytest.raises(kiln.Error, match="cut short"):
        kt.load_safetensors(tmp_path / "bad", DEVICE)


def test_a_save_leaves_the_holes_of_a_sparse_file(tmp_path):
    path, x = tmp_path / "sparse", torch.ones(12, device=DEVICE)
    path.write_bytes(b"")
    os.truncate(path, 64 << 20)
    ops.save_tensors(path=path, tensors=[{"tensor": x, "offset": 32 << 20}])
    assert path.stat().st_size == 64 << 20
    assert path.stat().st_blocks * 512 < 4 << 20
