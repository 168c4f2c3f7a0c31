// <chrono>. Its durations count in the host's integers, and libcu++'s in `long long`.
#pragma once

#if __has_include(<cuda/std/chrono>)
#include <cuda/std/chrono>

#include "cstdint.cuh"
#include "libcudacxx.cuh"

namespace std {

using __kiln_names_of_libcudacxx = void;

namespace chrono {

using ::cuda::std::chrono::duration;
using ::cuda::std::chrono::duration_cast;
using ::cuda::std::chrono::high_resolution_clock;
using ::cuda::std::chrono::system_clock;
using ::cuda::std::chrono::time_point;
using ::cuda::std::chrono::time_point_cast;

using nanoseconds = duration<int64_t, ::cuda::std::nano>;
using microseconds = duration<int64_t, ::cuda::std::micro>;
using milliseconds = duration<int64_t, ::cuda::std::milli>;
using seconds = duration<int64_t>;
using minutes = duration<long, ::cuda::std::ratio<60>>;
using hours = duration<long, ::cuda::std::ratio<3600>>;

}  // namespace chrono
}  // namespace std
#endif
