// CuTe's layouts and CUTLASS's numbers, beside host code that prints them.
#include <iostream>

#include <cute/tensor.hpp>
#include <cutlass/numeric_conversion.h>

#include "probe.cuh"

using namespace cute;

void print_on_the_host() {
  std::cout << make_layout(make_shape(2, 3)) << cutlass::half_t(1);
}

LAYOUT(cutlass::Array<cutlass::half_t, 8>)
LAYOUT(Layout<Shape<_4, int>, Stride<int64_t, _1>>)
VALUE(make_layout(make_shape(_4{}, n), LayoutRight{})(2, 3))
VALUE(composition(Swizzle<3, 3, 3>{}, Layout<Shape<_8, _64>, Stride<_64, _1>>{})(n, 8))
VALUE(local_tile(make_tensor(out, make_shape(_8{}, _8{})), Shape<_4, _4>{}, make_coord(n, 1))(1, 2))
VALUE(float(cutlass::NumericConverter<cutlass::bfloat16_t, float>()(x)))
