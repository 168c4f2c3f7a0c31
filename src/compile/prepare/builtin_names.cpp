#include "compile/prepare/builtin_names.hpp"

#include <algorithm>
#include <initializer_list>
#include <unordered_set>

#include "compile/syntax/renamed_names.hpp"
#include "core/lazy.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

constexpr std::string_view keywords_before_expressions =
    "return else case do throw new delete sizeof alignof and or not xor bitand bitor compl not_eq and_eq "
    "or_eq "
    "xor_eq co_await co_return co_yield public protected private virtual friend namespace operator";

constexpr std::string_view other_keywords =
    "alignas asm auto bool break catch char char8_t char16_t char32_t class concept consteval constexpr "
    "constinit "
    "const const_cast continue decltype default double dynamic_cast enum explicit export extern false final "
    "float for "
    "goto if inline int long mutable noexcept nullptr override register reinterpret_cast "
    "requires short signed static static_assert static_cast struct switch template this thread_local true "
    "try "
    "typedef typeid typename union unsigned using void volatile wchar_t while";

/// Each of these functions also has a form for floats, whose name ends in f.
constexpr std::string_view maths_functions =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 "
    "erf erfc "
    "erfcinv erfcx erfinv exp exp10 exp2 expm1 fabs fdim fdivide floor fma fmax fmin fmod frexp hypot ilogb "
    "j0 j1 "
    "jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter norm "
    "norm3d "
    "norm4d normcdf normcdfinv pow rcbrt remainder remquo rhypot rint rnorm rnorm3d rnorm4d round rsqrt "
    "scalbln "
    "scalbn sin sincos sincospi sinh sinpi sqrt tan tanh tgamma trunc y0 y1 yn";

constexpr std::string_view other_functions =
    "abs labs llabs min max umin umax llmin llmax ullmin ullmax isfinite isinf isnan signbit printf malloc "
    "free "
    "alloca memcpy memset clock clock64 assert va_arg va_copy va_end va_start";

constexpr std::string_view other_names =
    "threadIdx blockIdx blockDim gridDim warpSize dim3 size_t ptrdiff_t clock_t va_list NULL std CUstream_st "
    "CUevent_st CUuuid libraryPropertyType";

using WordSet = std::unordered_set<std::string_view>;

WordSet words_of(std::initializer_list<std::string_view> lists) {
  WordSet words;
  for (const std::string_view list : lists) {
    for (const std::string_view word : split(list, " ")) {
      words.insert(word);
    }
  }
  return words;
}

/// Says whether a word is `prefix` and then a capital or a digit, as "atomicAdd" and "tex2D" are.
bool is_in_family(std::string_view word, std::string_view prefix) {
  return consume(word, prefix) && !word.empty() &&
         (is_digit(word.front()) || (word.front() >= 'A' && word.front() <= 'Z'));
}

bool is_vector_type(std::string_view word) {
  word.remove_suffix(word.ends_with("_16a") || word.ends_with("_32a") ? 4 : 0);
  consume(word, "u");
  return word.size() > 1 && word.back() >= '1' && word.back() <= '4' &&
         is_listed("char short int long longlong float double", word.substr(0, word.size() - 1));
}

}  // namespace

bool is_keyword(std::string_view word) {
  return made_once([] { return words_of({keywords_before_expressions, other_keywords}); }).contains(word);
}

bool precedes_expression(std::string_view word) {
  return made_once([] { return words_of({keywords_before_expressions}); }).contains(word);
}

bool is_builtin(std::string_view word) {
  return word.starts_with('_') || is_keyword(word) || is_builtin_function(word) || is_vector_type(word) ||
         is_in_family(word, "cuda") || word.starts_with("NV_") || word.starts_with("CUDA_R_") ||
         word.starts_with("CUDA_C_") || word.starts_with("CUDART") ||
         made_once([] { return words_of({other_names}); }).contains(word);
}

bool is_builtin_function(std::string_view word) {
  consume(word, renaming_prefix);
  const WordSet& maths = made_once([] { return words_of({maths_functions}); });
  return maths.contains(word) || (word.ends_with('f') && maths.contains(word.substr(0, word.size() - 1))) ||
         made_once([] { return words_of({other_functions}); }).contains(word) ||
         is_in_family(word, "atomic") || is_in_family(word, "tex") || is_in_family(word, "surf") ||
         (consume(word, "make_") && is_vector_type(word));
}

bool is_runtime_call(std::string_view word) {
  return is_in_family(word, "cuda") && !word.ends_with("_t");
}

bool is_builtin_of_std(std::string_view word) {
  return is_listed("move forward initializer_list align_val_t", word);
}

}  // namespace kiln::compile
