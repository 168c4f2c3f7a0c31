// Thrust's device parts, beside host code that uses the rest of it.
#include <cccl/thrust/pair.h>
#include <thrust/binary_search.h>
#include <thrust/complex.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/functional.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>
#include <thrust/tuple.h>

#include "probe.cuh"

float sum_on_the_host(const thrust::device_vector<float>& values) {
  return thrust::reduce(values.begin(), values.end());
}

LAYOUT(thrust::complex<float>)
LAYOUT(thrust::pair<char, double>)
LAYOUT(thrust::tuple<char, double, short>)
VALUE((thrust::complex<float>(x, 1) * thrust::complex<float>(2, x)).real())
VALUE(thrust::get<1>(thrust::make_tuple(n, x)))
VALUE(thrust::reduce(thrust::seq, out + 1, out + 4, 0.0, thrust::maximum<double>()))
VALUE(thrust::lower_bound(thrust::seq, out + 1, out + 9, 1.0) - out)
VALUE(thrust::make_counting_iterator(n)[3])
