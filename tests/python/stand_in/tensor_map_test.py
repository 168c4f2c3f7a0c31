import pickle
import struct

import numpy
import pytest
from stand_in import Array, launches_of

import kiln

FETCH = kiln.Program(
    """
    #include <cuda.h>
    __global__ void fetch(const __grid_constant__ CUtensorMap map) {}
    """
).kernel("fetch")


def test_a_map_reaches_the_kernel_with_its_arrays_address_sizes_and_strides():
    matrix = Array(numpy.zeros((6, 32))[:, :20], "float64")
    tensor_map = kiln.TensorMap(matrix, (2, 4))
    (launch,) = launches_of(lambda: FETCH.launch(tensor_map, grid=1, block=1), 128)

    address, columns, rows, stride = struct.unpack_from("Q16xQQ24xQ", launch.arguments[0])
    assert (address, columns, rows, stride) == (matrix.address, 20, 6, 256)
    assert tensor_map.array is matrix


def test_what_the_hardware_cannot_do_is_named():
    matrix = Array(numpy.zeros((8, 8)))
    with pytest.raises(kiln.ArgumentError, match="has 12 bytes"):
        kiln.TensorMap(matrix, (8, 3))
    with pytest.raises(kiln.ArgumentError, match="steps"):
        kiln.TensorMap(matrix, (8, 4), steps=(1,))
    with pytest.raises(kiln.ArgumentTypeError, match="box"):
        kiln.TensorMap(matrix, (8, 0.5))
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(kiln.TensorMap(matrix, (8, 4)))
