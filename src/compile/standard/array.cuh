// <array>. An empty array of libcu++'s is as large as one element, and this one is as small as the host's.
#pragma once

#if __has_include(<cuda/std/array>)
#include "libcudacxx.cuh"

#if __cplusplus >= 201402L
#define __KILN_CONSTEXPR __device__ constexpr
#else
#define __KILN_CONSTEXPR __device__ inline
#endif

namespace std {

using __kiln_names_of_libcudacxx = void;

template <class __T, size_t __N>
struct __kiln_array_storage {
  using type = __T[__N];
};

// On Windows an empty array does have one element.
template <class __T>
struct __kiln_array_storage<__T, 0> {
  struct __Nothing {
    __device__ constexpr operator __T*() const noexcept { return nullptr; }
  };
  using type = typename ::cuda::std::conditional<sizeof(long) == 8, __Nothing, __T[1]>::type;
};

template <class __T, size_t __N>
struct array {
  using value_type = __T;
  using size_type = size_t;
  using difference_type = ptrdiff_t;
  using reference = __T&;
  using const_reference = const __T&;
  using pointer = __T*;
  using const_pointer = const __T*;
  using iterator = __T*;
  using const_iterator = const __T*;
  using reverse_iterator = ::cuda::std::reverse_iterator<iterator>;
  using const_reverse_iterator = ::cuda::std::reverse_iterator<const_iterator>;

#define __KILN_ACCESSOR(Result, ConstResult, call, value) \
  __KILN_CONSTEXPR Result call { return Result(value); }  \
  __device__ constexpr ConstResult call const { return ConstResult(value); }
  __KILN_ACCESSOR(pointer, const_pointer, data(), __elements)
  __KILN_ACCESSOR(reference, const_reference, operator[](size_t __i), data()[__i])
  __KILN_ACCESSOR(reference, const_reference, at(size_t __i), data()[__i < __N ? __i : (__trap(), 0)])
  __KILN_ACCESSOR(reference, const_reference, front(), data()[0])
  __KILN_ACCESSOR(reference, const_reference, back(), data()[__N - 1])
  __KILN_ACCESSOR(iterator, const_iterator, begin(), data())
  __KILN_ACCESSOR(iterator, const_iterator, end(), data() + __N)
  __KILN_ACCESSOR(reverse_iterator, const_reverse_iterator, rbegin(), end())
  __KILN_ACCESSOR(reverse_iterator, const_reverse_iterator, rend(), begin())

  __device__ constexpr const_iterator cbegin() const noexcept { return begin(); }
  __device__ constexpr const_iterator cend() const noexcept { return end(); }
  __device__ constexpr size_t size() const noexcept { return __N; }
  __device__ constexpr size_t max_size() const noexcept { return __N; }
  __device__ constexpr bool empty() const noexcept { return __N == 0; }

  __KILN_CONSTEXPR void fill(const __T& __value) {
    for (__T& __element : *this) {
      __element = __value;
    }
  }

  __device__ void swap(array& __other) { ::cuda::std::swap(*this, __other); }

  __KILN_CONSTEXPR friend bool operator==(const array& __a, const array& __b) {
    size_t __i = 0;
    while (__i != __N && __a[__i] == __b[__i]) {
      ++__i;
    }
    return __i == __N;
  }

  __KILN_CONSTEXPR friend bool operator<(const array& __a, const array& __b) {
    size_t __i = 0;
    while (__i != __N && !(__a[__i] < __b[__i]) && !(__b[__i] < __a[__i])) {
      ++__i;
    }
    return __i != __N && __a[__i] < __b[__i];
  }

  __KILN_CONSTEXPR friend bool operator!=(const array& __a, const array& __b) { return !(__a == __b); }
  __KILN_CONSTEXPR friend bool operator>(const array& __a, const array& __b) { return __b < __a; }
  __KILN_CONSTEXPR friend bool operator<=(const array& __a, const array& __b) { return !(__b < __a); }
  __KILN_CONSTEXPR friend bool operator>=(const array& __a, const array& __b) { return !(__a < __b); }

  typename __kiln_array_storage<__T, __N>::type __elements;
};

template <class __T, size_t __N>
struct tuple_size<array<__T, __N>> : ::cuda::std::integral_constant<size_t, __N> {};

template <class __T, size_t __N>
struct tuple_size<const array<__T, __N>> : tuple_size<array<__T, __N>> {};

template <size_t __Index, class __T, size_t __N>
struct tuple_element<__Index, array<__T, __N>> {
  static_assert(__Index < __N, "the index is past the end of the array");
  using type = __T;
};

template <size_t __Index, class __T, size_t __N>
struct tuple_element<__Index, const array<__T, __N>> : tuple_element<__Index, array<const __T, __N>> {};

template <size_t __Index, class __T, size_t __N>
__device__ constexpr tuple_element_t<__Index, array<__T, __N>>& get(array<__T, __N>& __a) noexcept {
  return __a.__elements[__Index];
}

template <size_t __Index, class __T, size_t __N>
__device__ constexpr const tuple_element_t<__Index, array<__T, __N>>& get(
    const array<__T, __N>& __a) noexcept {
  return __a.__elements[__Index];
}

template <size_t __Index, class __T, size_t __N>
__device__ constexpr __T&& get(array<__T, __N>&& __a) noexcept {
  return static_cast<__T&&>(std::get<__Index>(__a));
}

#if __cplusplus >= 201703L
template <class __T, class... __Rest>
array(__T, __Rest...) -> array<__T, 1 + sizeof...(__Rest)>;

template <class __T, size_t __N>
__device__ constexpr auto to_array(const __T (&__values)[__N]) {
  array<__T, __N> __result{};
  for (size_t __i = 0; __i < __N; ++__i) {
    __result[__i] = __values[__i];
  }
  return __result;
}
#endif

}  // namespace std
#endif
