// The standard library is used here as real sources use it.
#include <algorithm>
#include <array>
#include <cstdio>
#include <iostream>
#include <limits>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "probe.cuh"

using namespace std;

struct Fixed {
  int bits;
};

namespace std {
template <>
struct is_floating_point<Fixed> : true_type {};
template <>
class numeric_limits<Fixed> {
 public:
  static constexpr int digits = 17;
};
template <>
struct tuple_size<Fixed> : integral_constant<size_t, 1> {};
template <>
struct tuple_element<0, Fixed> {
  using type = int;
};
template <>
struct hash<Fixed> {
  size_t operator()(Fixed it) const { return hash<string>()(to_string(it.bits)); }
};
}  // namespace std

template <int>
__device__ int get(Fixed it) {
  return it.bits + 1;
}

// The host's overload is the better one for a double, so hiding it would change the answer.
long width(double) {
  cout << "host";
  return 0;
}
__device__ char width(float) {
  return 0;
}

VALUE(is_floating_point_v<Fixed>)
VALUE(numeric_limits<Fixed>::digits)
VALUE(numeric_limits<short>::max())
VALUE(is_same_v<conditional_t<true, int, long>, decay_t<const int&>>)
VALUE(get<1>(make_tuple(n, x)))
VALUE(make_pair(n, x).second)
VALUE(array<int, 2>{n, 3}[0])
VALUE(get<1>(array{n, 3}) + tuple_size_v<array<int, 5>>)
VALUE(max(n, 3))
VALUE(sizeof(width(1.0)))

RUN(auto [bits] = Fixed{n}; *out = bits)
RUN(auto [first, second] = tuple<int, float>(n, x); *out = first * second)
