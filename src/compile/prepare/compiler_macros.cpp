#include "compile/prepare/compiler_macros.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "compile/options/flags.hpp"
#include "compile/prepare/files.hpp"
#include "compile/syntax/directives.hpp"
#include "core/format.hpp"
#include "core/lazy.hpp"
#include "core/text.hpp"
#include "platform/system.hpp"
#include "standard_files.hpp"

namespace kiln::compile {
namespace {

/// These macros are tested by sources that also build without CUDA. They are left for NVRTC to expand.
constexpr std::string_view unexpanded_macros =
    "__device__ __host__ __global__ __shared__ __constant__ __managed__ __forceinline__ __grid_constant__ "
    "__launch_bounds__ __align__ __restrict__ assert NULL __FILE__ __has_include __has_builtin "
    "__has_attribute __has_cpp_attribute __has_feature __has_extension __is_identifier";

/// These macros are 1. The guards are those of the headers that NVRTC has built in.
constexpr std::string_view macros_of_one =
    "__CUDACC__ __CUDACC_RTC__ __CUDANVVM__ __EDG__ __STDC__ __STDC_HOSTED__ __EXCEPTIONS __RTTI "
    "__NVCC_DIAG_PRAGMA_SUPPORT__ __NV_BUILTIN_MOVE_FORWARD __NV_BUILTIN_INITIALIZER_LIST __CUDA_RUNTIME_H__ "
    "__CUDA_RUNTIME_API_H__ __DRIVER_TYPES_H__ __VECTOR_TYPES_H__ __VECTOR_FUNCTIONS_H__ __HOST_DEFINES_H__ "
    "__DEVICE_TYPES_H__ __LIBRARY_TYPES_H__ __TEXTURE_TYPES_H__ __SURFACE_TYPES_H__ __MATH_FUNCTIONS_H__ "
    "__DEVICE_FUNCTIONS_H__ __COMMON_FUNCTIONS_H__ __CUDA_DEVICE_RUNTIME_API_H__";

struct Features {
  int dialect;
  std::string_view macros;  ///< each as "name=value", without the prefix of its name
};

/// These are the features of NVRTC's language, whose prefix is "__cpp_".
constexpr auto language_features = std::to_array<Features>({
    {11,
     "alias_templates=200704 attributes=200809 constexpr=200704 decltype=200707 exceptions=199711 "
     "initializer_lists=200806 lambdas=200907 ref_qualifiers=200710 rtti=199711 rvalue_references=200610 "
     "static_assert=200410 user_defined_literals=200809 variadic_templates=200704"},
    {14,
     "constexpr=201304 decltype_auto=201304 generic_lambdas=201304 return_type_deduction=201304 "
     "sized_deallocation=201309 variable_templates=201304"},
    {17,
     "aligned_new=201606 constexpr=201603 deduction_guides=201703 fold_expressions=201603 "
     "if_constexpr=201606 inline_variables=201606 noexcept_function_type=201510 nontype_template_args=201411 "
     "nontype_template_parameter_auto=201606 static_assert=201411 structured_bindings=201606"},
    {20,
     "char8_t=201811 concepts=202002 conditional_explicit=201806 consteval=201811 constexpr=201907 "
     "constinit=201907 deduction_guides=201907 designated_initializers=201707 generic_lambdas=201707 "
     "impl_three_way_comparison=201907 nontype_template_args=201911"},
});

/// These are the features of GCC 12.2's library, whose prefix is "__cpp_lib_".
constexpr auto library_features = std::to_array<Features>({
    {11,
     "allocator_traits_is_always_equal=201411 incomplete_container_elements=201505 is_null_pointer=201309 "
     "result_of_sfinae=201210 shared_ptr_arrays=201611"},
    {14,
     "chrono_udls=201304 complex_udls=201309 exchange_function=201304 generic_associative_lookup=201304 "
     "integer_sequence=201304 integral_constant_callable=201304 is_final=201402 "
     "make_reverse_iterator=201402 make_unique=201304 null_iterators=201304 quoted_string_io=201304 "
     "robust_nonmodifying_seq_ops=201304 shared_timed_mutex=201402 string_udls=201304 "
     "transformation_trait_aliases=201304 transparent_operators=201510 tuple_element_t=201402 "
     "tuples_by_type=201304"},
    {17,
     "addressof_constexpr=201603 any=201606 apply=201603 array_constexpr=201803 as_const=201510 "
     "atomic_is_always_lock_free=201603 bool_constant=201505 boyer_moore_searcher=201603 byte=201603 "
     "chrono=201611 clamp=201603 constexpr_char_traits=201611 constexpr_string=201611 "
     "enable_shared_from_this=201603 execution=201902 filesystem=201703 gcd=201606 gcd_lcm=201606 "
     "hardware_interference_size=201703 has_unique_object_representations=201606 hypot=201603 "
     "invoke=201411 is_aggregate=201703 is_invocable=201703 is_swappable=201603 launder=201606 lcm=201606 "
     "logical_traits=201510 make_from_tuple=201606 map_try_emplace=201411 math_special_functions=201603 "
     "memory_resource=201603 node_extract=201606 nonmember_container_access=201411 not_fn=201603 "
     "optional=201606 parallel_algorithm=201603 raw_memory_algorithms=201606 sample=201603 "
     "scoped_lock=201703 shared_mutex=201505 shared_ptr_weak_type=201606 string_view=201803 "
     "to_chars=201611 type_trait_variable_templates=201510 uncaught_exceptions=201411 "
     "unordered_map_try_emplace=201411 variant=202102 void_t=201411"},
    {20,
     "array_constexpr=201811 assume_aligned=201811 atomic_flag_test=201907 atomic_float=201711 "
     "atomic_ref=201806 atomic_shared_ptr=201711 atomic_value_initialization=201911 atomic_wait=201907 "
     "barrier=201907 bind_front=201907 bit_cast=201806 bitops=201907 bounded_array_traits=201902 "
     "char8_t=201907 concepts=202002 constexpr_algorithms=201806 constexpr_char_traits=201811 "
     "constexpr_complex=201711 constexpr_dynamic_alloc=201907 constexpr_functional=201907 "
     "constexpr_iterator=201811 constexpr_memory=201811 constexpr_numeric=201911 constexpr_string=201907 "
     "constexpr_string_view=201811 constexpr_tuple=201811 constexpr_utility=201811 constexpr_vector=201907 "
     "coroutine=201902 destroying_delete=201806 endian=201907 erase_if=202002 "
     "generic_unordered_lookup=201811 int_pow2=202002 integer_comparison_functions=202002 "
     "interpolate=201902 is_constant_evaluated=201811 is_layout_compatible=201907 "
     "is_nothrow_convertible=201806 is_pointer_interconvertible=201907 jthread=201911 latch=201907 "
     "list_remove_return_type=201806 make_obj_using_allocator=201811 math_constants=201907 optional=202106 "
     "polymorphic_allocator=201902 ranges=202110 remove_cvref=201711 semaphore=201907 "
     "shared_ptr_arrays=201707 shift=201806 smart_ptr_for_overwrite=202002 source_location=201907 "
     "span=202002 ssize=201902 starts_ends_with=201711 syncbuf=201803 three_way_comparison=201907 "
     "to_address=201711 to_array=201907 type_identity=201806 unwrap_ref=201811 variant=202106"},
});

/// Returns the value of each of a dialect's feature macros, by its name.
std::map<std::string, std::string_view> features_of(std::span<const Features> table, std::string_view prefix,
                                                    int dialect) {
  std::map<std::string, std::string_view> values;
  for (const Features& features : table) {
    for (const std::string_view macro : split(features.dialect <= dialect ? features.macros : "", " ")) {
      values[formatted("{}{}", prefix, leading_word(macro))] = trailing_word(macro);
    }
  }
  return values;
}

/// Returns the names that a standard file defines as macros.
std::set<std::string_view> macros_defined_in(std::string_view file) {
  std::set<std::string_view> names;
  for (const Directive& directive :
       find_directives(std::ranges::find(standard_files(), file, &EmbeddedFile::path)->text)) {
    names.insert(directive.defined_macro());
  }
  return names;
}

/// Returns the names that a standard file defines with the `renaming_prefix`, without that.
std::set<std::string_view> renamed_macros_in(std::string_view file) {
  std::set<std::string_view> names;
  for (std::string_view name : macros_defined_in(file)) {
    if (consume(name, renaming_prefix)) {
      names.insert(name);
    }
  }
  return names;
}

}  // namespace

int dialect_of(const std::vector<std::string>& options) {
  constexpr int usual = 17;
  int dialect = usual;
  for (std::string_view option : options) {
    dialect =
        consume(option, "--std=c++") ? static_cast<int>(parse_integer(option).value_or(usual)) : dialect;
  }
  return dialect;
}

std::string cplusplus_of(int dialect) {
  constexpr auto months = std::to_array<std::pair<int, std::string_view>>(
      {{3, "199711L"}, {11, "201103L"}, {14, "201402L"}, {17, "201703L"}, {20, "202002L"}, {23, "202302L"}});
  const auto known = std::ranges::find(months, dialect, &std::pair<int, std::string_view>::first);
  return std::string((known != months.end() ? *known : months.back()).second);
}

std::string nvrtc_macros(const std::vector<std::string>& options, const Target& target, Version nvrtc) {
  std::string text;
  const auto define = [&](std::string_view name, const auto& value) {
    text += formatted("#define {} {}\n", name, value);
  };
  for (const std::string_view name : split(unexpanded_macros, " ")) {
    define(name, name);
  }
  for (const std::string_view name : split(macros_of_one, " ")) {
    define(name, 1);
  }
  define(platform::is_windows ? "_WIN64" : "__LP64__", 1);

  const int dialect = dialect_of(options);
  define("__cplusplus", cplusplus_of(dialect));
  for (const auto& [name, value] : features_of(language_features, "__cpp_", dialect)) {
    define(name, formatted("{}L", value));
  }

  define("__CUDACC_VER_MAJOR__", nvrtc.major);
  define("__CUDACC_VER_MINOR__", nvrtc.minor);
  define("CUDART_VERSION", nvrtc.major * 1000 + nvrtc.minor * 10);
  define("__CUDART_API_VERSION", "CUDART_VERSION");

  const int arch = target.capability.major * 100 + target.capability.minor * 10;
  define("__CUDA_ARCH__", arch);
  define("__CUDA_ARCH_LIST__", arch);
  define("__CUDA_ARCH_HAS_FEATURE__(feature)", "__CUDA_ARCH_FEAT_##feature");
  const bool has_families = nvrtc >= Version{12, 9};
  if (target.features == FeatureSet::architecture) {
    define(formatted("__CUDA_ARCH_FEAT_SM{}_ALL", arch / 10), 1);
  }
  if (target.features == FeatureSet::architecture && has_families) {
    define("__CUDA_ARCH_SPECIFIC__", arch);
  }
  if (target.features != FeatureSet::baseline && has_families) {
    define("__CUDA_ARCH_FAMILY_SPECIFIC__", arch);
  }

  constexpr auto macros_of_options = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"--relocatable-device-code=true", "__CUDACC_RDC__"},
      {"--device-int128", "__CUDACC_RTC_INT128__"},
      {"--device-debug", "__CUDACC_DEBUG__"},
      {"--minimal", "__CUDACC_RTC_MINIMAL__"},
  });
  for (const auto& [option, macro] : macros_of_options) {
    if (std::ranges::count(options, option) > 0) {
      define(macro, 1);
    }
  }

  for (const std::string& option : options) {
    // The empty line is for a value that ends in a backslash.
    if (option.starts_with("-D")) {
      text += formatted("#define {}\n\n", macro_text_of(option));
    } else if (option.starts_with("-U")) {
      text += formatted("#undef {}\n", macro_named_by(option));
    }
  }
  return text;
}

std::string library_feature_macros(int dialect) {
  std::string text;
  for (const auto& [name, value] : features_of(library_features, "__cpp_lib_", dialect)) {
    text += formatted("#define {}{} {}L\n", renaming_prefix, name, value);
  }
  return text;
}

bool may_be_nvrtc_macro(std::string_view name) {
  constexpr std::array<std::string_view, 7> prefixes = {"__cpp_", "__CUDA",      "__NV", "__EDG",
                                                        "NV_",    "__USE_FAST_", "cuda"};
  return std::ranges::any_of(prefixes, [&](std::string_view it) { return name.starts_with(it); });
}

const std::set<std::string_view>& rare_host_compiler_macros() {
  return made_once([] {
    std::set<std::string_view> names = renamed_macros_in("host_compiler_details.cuh");
    for (const auto& feature : made_once([] { return features_of(library_features, "__cpp_lib_", 20); })) {
      names.insert(feature.first);
    }
    return names;
  });
}

const std::set<std::string_view>& host_compiler_macros() {
  return made_once([] {
    std::set<std::string_view> names = renamed_macros_in("host_compiler.cuh");
    names.insert(rare_host_compiler_macros().begin(), rare_host_compiler_macros().end());
    return names;
  });
}

bool differs_from_bare_nvrtc(std::string_view word) {
  const auto& macros = made_once([] {
    std::set<std::string_view> names = host_compiler_macros();
    for (const std::string_view file :
         {"climits.cuh", "cmath.cuh", "cstdio.cuh", "cstdlib.cuh", "stddef.cuh"}) {
      names.merge(macros_defined_in(file));
    }
    return names;
  });
  const bool is_wide_integer =
      word.ends_with("_t") && (word.starts_with("int") || word.starts_with("uint")) &&
      (contains(word, "64") || contains(word, "fast") || !is_digit(word[word.size() - 3]));
  return macros.contains(word) || is_wide_integer || word.ends_with("64_C") || word.ends_with("64_MAX") ||
         word.ends_with("64_MIN") || word == "SIZE_MAX" ||
         is_listed("pow fma remquo isnan isinf isfinite signbit pop_macro", word);
}

}  // namespace kiln::compile
