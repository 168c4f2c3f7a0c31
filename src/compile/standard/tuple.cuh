// <tuple>. The host's library lays a tuple out from its last element to its first, and libcu++ the other way
// round. This one has the host's layout, so that a tuple can be part of a kernel's argument.
#pragma once

#if __has_include(<cuda/std/array>)
#include "libcudacxx.cuh"

namespace std {

using __kiln_names_of_libcudacxx = void;

namespace __kiln = ::cuda::std;

template <class...>
class tuple;

// On Linux, an element of an empty class takes no room.
template <size_t __Index, class __T, bool = sizeof(long) == 8 && __is_empty(__T) && !__is_final(__T)>
struct __kiln_element {
  __device__ constexpr __kiln_element() : __value() {}
  template <class __U>
  __device__ constexpr __kiln_element(int, __U&& __from) : __value(static_cast<__U&&>(__from)) {}
  __device__ constexpr __T& __get() { return __value; }

  __T __value;
};

template <size_t __Index, class __T>
struct __kiln_element<__Index, __T, true> : __T {
  __device__ constexpr __kiln_element() : __T() {}
  template <class __U>
  __device__ constexpr __kiln_element(int, __U&& __from) : __T(static_cast<__U&&>(__from)) {}
  __device__ constexpr __T& __get() { return *this; }
};

template <size_t __Index, class... __T>
struct __kiln_elements {
  __kiln_elements() = default;
  __device__ constexpr explicit __kiln_elements(int) {}
};

template <size_t __Index, class __First, class... __Rest>
struct __kiln_elements<__Index, __First, __Rest...> : __kiln_elements<__Index + 1, __Rest...>,
                                                      __kiln_element<__Index, __First> {
  __kiln_elements() = default;
  template <class __U, class... __V>
  __device__ constexpr __kiln_elements(int, __U&& __first, __V&&... __rest)
      : __kiln_elements<__Index + 1, __Rest...>(0, static_cast<__V&&>(__rest)...),
        __kiln_element<__Index, __First>(0, static_cast<__U&&>(__first)) {}
};

// An empty base here would push a tuple that is the last element of another away from that one's start.
template <size_t __Index, class __Last>
struct __kiln_elements<__Index, __Last> : __kiln_element<__Index, __Last> {
  __kiln_elements() = default;
  template <class __U>
  __device__ constexpr __kiln_elements(int, __U&& __last)
      : __kiln_element<__Index, __Last>(0, static_cast<__U&&>(__last)) {}
};

template <class... __T>
struct tuple_size<tuple<__T...>> : __kiln::integral_constant<size_t, sizeof...(__T)> {};

template <class... __T>
struct tuple_size<const tuple<__T...>> : tuple_size<tuple<__T...>> {};

template <class __First, class... __Rest>
struct tuple_element<0, tuple<__First, __Rest...>> {
  using type = __First;
};

template <size_t __Index, class __First, class... __Rest>
struct tuple_element<__Index, tuple<__First, __Rest...>> : tuple_element<__Index - 1, tuple<__Rest...>> {};

template <size_t __Index, class... __T>
struct tuple_element<__Index, const tuple<__T...>> {
  using type = const tuple_element_t<__Index, tuple<__T...>>;
};

template <size_t __Index, class... __T>
__device__ constexpr tuple_element_t<__Index, tuple<__T...>>& get(tuple<__T...>& __t) noexcept {
  return static_cast<__kiln_element<__Index, tuple_element_t<__Index, tuple<__T...>>>&>(__t).__get();
}

template <size_t __Index, class... __T>
__device__ constexpr const tuple_element_t<__Index, tuple<__T...>>& get(const tuple<__T...>& __t) noexcept {
  return std::get<__Index>(const_cast<tuple<__T...>&>(__t));
}

template <size_t __Index, class... __T>
__device__ constexpr tuple_element_t<__Index, tuple<__T...>>&& get(tuple<__T...>&& __t) noexcept {
  return static_cast<tuple_element_t<__Index, tuple<__T...>>&&>(std::get<__Index>(__t));
}

// A call of this finds the one element that has the type.
template <class __T, size_t __Index, bool __IsEmpty>
__device__ constexpr __T& __kiln_get_by_type(const __kiln_element<__Index, __T, __IsEmpty>& __element) {
  return const_cast<__kiln_element<__Index, __T, __IsEmpty>&>(__element).__get();
}

template <class __Wanted, class... __T>
__device__ constexpr __Wanted& get(tuple<__T...>& __t) noexcept {
  return std::__kiln_get_by_type<__Wanted>(__t);
}

template <class __Wanted, class... __T>
__device__ constexpr const __Wanted& get(const tuple<__T...>& __t) noexcept {
  return std::__kiln_get_by_type<__Wanted>(__t);
}

template <class __Like>
using __kiln_indices_of = __kiln::make_index_sequence<tuple_size<__kiln::remove_reference_t<__Like>>::value>;

template <class __F, class __Like, size_t... __Index>
__device__ constexpr decltype(auto) __kiln_apply(__F&& __f, __Like&& __t,
                                                 __kiln::index_sequence<__Index...>) {
  return static_cast<__F&&>(__f)(get<__Index>(static_cast<__Like&&>(__t))...);
}

template <class __F, class __Like>
__device__ constexpr decltype(auto) apply(__F&& __f, __Like&& __t) {
  return std::__kiln_apply(static_cast<__F&&>(__f), static_cast<__Like&&>(__t), __kiln_indices_of<__Like>());
}

template <bool...>
struct __kiln_flags {};

template <bool... __Flags>
using __kiln_all = __kiln::is_same<__kiln_flags<true, __Flags...>, __kiln_flags<__Flags..., true>>;

template <bool... __Flags>
using __kiln_if_all = __kiln::enable_if_t<__kiln_all<__Flags...>::value, int>;

// This has a `type` if each element of the tuple can be made from its argument.
template <bool __IsSameSize, class __Tuple, class... __U>
struct __kiln_made_from {};

template <class... __T, class... __U>
struct __kiln_made_from<true, tuple<__T...>, __U...>
    : __kiln::enable_if<__kiln_all<__kiln::is_constructible<__T, __U>::value...>::value, int> {};

template <class... __T>
class tuple : public __kiln_elements<0, __T...> {
  using __Elements = __kiln_elements<0, __T...>;
  using __Indices = __kiln::index_sequence_for<__T...>;

  template <class... __U>
  using __IfMadeFrom = typename __kiln_made_from<sizeof...(__U) == sizeof...(__T), tuple, __U...>::type;

 public:
  tuple() = default;
  tuple(const tuple&) = default;
  tuple(tuple&&) = default;

  template <bool __HasElements = sizeof...(__T) != 0, __kiln_if_all<__HasElements> = 0>
  __device__ constexpr tuple(const __T&... __values) : __Elements(0, __values...) {}

  template <class... __U, __kiln_if_all<!__kiln::is_same<tuple, __kiln::decay_t<__U>>::value...> = 0,
            __IfMadeFrom<__U&&...> = 0>
  __device__ constexpr tuple(__U&&... __values) : __Elements(0, static_cast<__U&&>(__values)...) {}

  template <class... __U, __IfMadeFrom<const __U&...> = 0>
  __device__ constexpr tuple(const tuple<__U...>& __other) : tuple(__Indices(), __other, nullptr) {}

  template <class __A, class __B, __kiln_if_all<sizeof(__A) != 0 && sizeof...(__T) == 2> = 0>
  __device__ constexpr tuple(const __kiln::pair<__A, __B>& __other)
      : __Elements(0, __other.first, __other.second) {}

  __device__ constexpr tuple& operator=(const tuple& __other) { return __assign(__other, __Indices()); }

  template <class... __U>
  __device__ constexpr tuple& operator=(const tuple<__U...>& __other) {
    static_assert(sizeof...(__U) == sizeof...(__T), "the tuples differ in size");
    return __assign(__other, __Indices());
  }

  template <class __A, class __B>
  __device__ constexpr tuple& operator=(const __kiln::pair<__A, __B>& __other) {
    return *this = tuple<const __A&, const __B&>(__other.first, __other.second);
  }

  __device__ void swap(tuple& __other) { __kiln::swap(*this, __other); }

#define __KILN_COMPARISON(op, holds)                                          \
  template <class... __U>                                                     \
  __device__ constexpr bool operator op(const tuple<__U...>& __other) const { \
    return holds;                                                             \
  }
  __KILN_COMPARISON(==, __equals(__other, __Indices()))
  __KILN_COMPARISON(!=, !__equals(__other, __Indices()))
  __KILN_COMPARISON(<, __order(__other, __Indices()) < 0)
  __KILN_COMPARISON(<=, __order(__other, __Indices()) <= 0)
  __KILN_COMPARISON(>, __order(__other, __Indices()) > 0)
  __KILN_COMPARISON(>=, __order(__other, __Indices()) >= 0)

 private:
  template <class __Other, size_t... __Index>
  __device__ constexpr tuple(__kiln::index_sequence<__Index...>, const __Other& __other, nullptr_t)
      : __Elements(0, std::get<__Index>(__other)...) {}

  template <class __Other, size_t... __Index>
  __device__ constexpr tuple& __assign(const __Other& __other, __kiln::index_sequence<__Index...>) {
    const int __done[] = {0, ((void)(std::get<__Index>(*this) = std::get<__Index>(__other)), 0)...};
    return (void)__done, *this;
  }

  template <class __Other, size_t... __Index>
  __device__ constexpr bool __equals(const __Other& __other, __kiln::index_sequence<__Index...>) const {
    bool __all = true;
    const bool __done[] = {true,
                           (__all = __all && std::get<__Index>(*this) == std::get<__Index>(__other))...};
    return (void)__done, __all;
  }

  template <class __Other, size_t... __Index>
  __device__ constexpr int __order(const __Other& __other, __kiln::index_sequence<__Index...>) const {
    int __sign = 0;
    const int __done[] = {
        0, (__sign = __sign != 0 ? __sign
                                 : int(std::get<__Index>(__other) < std::get<__Index>(*this)) -
                                       int(std::get<__Index>(*this) < std::get<__Index>(__other)))...};
    return (void)__done, __sign;
  }
};

#if __cplusplus >= 201703L
template <class... __T>
tuple(__T...) -> tuple<__T...>;
#endif

template <class... __T>
__device__ constexpr tuple<__kiln::decay_t<__T>...> make_tuple(__T&&... __values) {
  return tuple<__kiln::decay_t<__T>...>(static_cast<__T&&>(__values)...);
}

template <class... __T>
__device__ constexpr tuple<__T&...> tie(__T&... __values) noexcept {
  return tuple<__T&...>(__values...);
}

template <class... __T>
__device__ constexpr tuple<__T&&...> forward_as_tuple(__T&&... __values) noexcept {
  return tuple<__T&&...>(static_cast<__T&&>(__values)...);
}

template <class __T, class __Like>
__device__ constexpr __T make_from_tuple(__Like&& __t) {
  return std::apply([](auto&&... __values) { return __T(static_cast<decltype(__values)>(__values)...); },
                    static_cast<__Like&&>(__t));
}

template <class __A, class __B, size_t... __I, size_t... __J>
__device__ constexpr auto __kiln_join(const __A& __a, const __B& __b, __kiln::index_sequence<__I...>,
                                      __kiln::index_sequence<__J...>) {
  return tuple<tuple_element_t<__I, __A>..., tuple_element_t<__J, __B>...>(get<__I>(__a)...,
                                                                           get<__J>(__b)...);
}

template <class __Only>
__device__ constexpr auto tuple_cat(const __Only& __only) {
  return std::__kiln_join(__only, tuple<>(), __kiln_indices_of<__Only>(), __kiln::index_sequence<>());
}

// Argument-dependent lookup finds this function again, since the first argument of that call is a tuple.
template <class __A, class __B, class... __Rest>
__device__ constexpr auto tuple_cat(const __A& __a, const __B& __b, const __Rest&... __rest) {
  return tuple_cat(std::__kiln_join(__a, __b, __kiln_indices_of<__A>(), __kiln_indices_of<__B>()), __rest...);
}

struct __kiln_ignore {
  template <class __T>
  __device__ constexpr const __kiln_ignore& operator=(const __T&) const {
    return *this;
  }
};

__device__ constexpr __kiln_ignore ignore{};

}  // namespace std
#endif
