#include "core/itanium.hpp"

#include <array>
#include <cstdlib>
#include <memory>
#include <random>

#include <gtest/gtest.h>

// LLVM's runtime has the same function, with a spelling of its own.
#if __has_include(<cxxabi.h>) && defined(__GLIBCXX__)
#include <cxxabi.h>
#define KILN_HAS_GCC_DEMANGLER
#endif

namespace kiln {
namespace {

struct Example {
  std::string_view symbol;
  std::string_view text;
};

constexpr auto examples = std::to_array<Example>({
    // Names
    {"_Z5saxpyifPKfPf", "saxpy(int, float, float const*, float*)"},
    {"_ZN2ns3varE", "ns::var"},
    {"_ZL5table", "table"},
    {"_ZN12_GLOBAL__N_14fillEP6__half", "(anonymous namespace)::fill(__half*)"},
    {"_ZN2ns4nameB5cxx11Ev", "ns::name[abi:cxx11]()"},
    {"_ZSt4moveIRiEOT_S2_", "int& std::move<int&>(int&)"},
    {"_Z1fSaIcESsSo", "f(std::allocator<char>, std::string, std::ostream)"},
    {"_ZZ3actfE5count_0", "act(float)::count"},
    {"_ZZ3actfE5count__12_", "act(float)::count"},
    {"_ZGVZ3actIfEvvE5count", "guard variable for act<float>()::count"},
    {"_ZTV5Shape", "vtable for Shape"},

    // Members and operators
    {"_ZN3VecIfLi4EEC2ERKS0_", "Vec<float, 4>::Vec(Vec<float, 4> const&)"},
    {"_ZN5ShapeD0Ev", "Shape::~Shape()"},
    {"_ZNKR1S3getEv", "S::get() const &"},
    {"_ZNK1ScvfEv", "S::operator float() const"},
    {"_ZN1SltIiEEbT_", "bool S::operator< <int>(int)"},
    {"_ZplRK6float4S1_", "operator+(float4 const&, float4 const&)"},
    {"_Znwm", "operator new(unsigned long)"},

    // Lambdas and unnamed types
    {"_Z4eachIZ4mainEUliE0_EvT_", "void each<main::{lambda(int)#2}>(main::{lambda(int)#2})"},
    {"_Z4eachIZ4hostIiEvT_EUlS1_E_EvS1_",
     "void each<host<int>(int)::{lambda(auto:1)#1}>(host<int>(int)::{lambda(auto:1)#1})"},
    {"_ZZ4mainENKUlT_E_clIiEEDaS_", "auto main::{lambda(auto:1)#1}::operator()<int>(int) const"},
    {"_ZNK5twiceMUlfE_clEf", "twice::{lambda(float)#1}::operator()(float) const"},
    {"_Z1fN1SUt0_E", "f(S::{unnamed type#2})"},

    // Types
    {"_Z1fbcahstijlmxynofdegwz",
     "f(bool, char, signed char, unsigned char, short, unsigned short, int, unsigned int, long, unsigned "
     "long, long long, unsigned long long, __int128, unsigned __int128, float, double, long double, "
     "__float128, wchar_t, ...)"},
    {"_Z1fDuDsDiDhDnu6__bf16", "f(char8_t, char16_t, char32_t, half, decltype(nullptr), __bf16)"},
    {"_Z1fPrKPfPVKi", "f(float* const restrict*, int const volatile*)"},
    {"_Z1fRA3_A4_KfPA_i", "f(float const (&) [3][4], int (*) [])"},
    {"_Z1fPFPFvcEiEPDoFvvE", "f(void (*(*)(int))(char), void (*)() noexcept)"},
    {"_Z1fRA2_PFvvE", "f(void (* (&) [2])())"},
    {"_Z1fM1SiMS_KFivRE", "f(int S::*, int (S::*)() const &)"},
    {"_Z1fIA3_iEvRKT_", "void f<int [3]>(int const (&) [3])"},
    {"_Z1fIKiEvPKT_", "void f<int const>(int const*)"},
    {"_Z1fIOiEvRT_OS1_", "void f<int&&>(int&, int&&)"},
    {"_Z2ttI3VeciEvT_IT0_Li2EE", "void tt<Vec, int>(Vec<int, 2>)"},

    // Template arguments
    {"_Z1fILi1ELln2ELj3ELy4ELb1ELc97EEvv", "void f<1, -2l, 3u, 4ull, true, (char)97>()"},
    {"_Z1fIL4Axis1ELDnELPi0ELf3f800000EEvv",
     "void f<(Axis)1, decltype(nullptr), (int*)0, (float)[3f800000]>()"},
    {"_Z1fIXadL_Z3actfEEXadL_ZN2ns4reluEfEEEvv", "void f<&(act(float)), &ns::relu>()"},
    {"_Z1fIXtl4PairLi1ELi2EEEEvv", "void f<Pair{1, 2}>()"},
    {"_Z1fIJifEEvDpPKT_", "void f<int, float>(int const*, float const*)"},
    {"_Z1fIJEEviDpT_", "void f<>(int)"},
    {"_Z1fI1AIiEJEEvv", "void f<A<int>>()"},
    {"_Z1fIJEiEvv", "void f<, int>()"},

    // Expressions
    {"_Z1fILi3EEvPAplmlT_Li2ELi1E_f", "void f<3>(float (*) [((3)*(2))+(1)])"},
    {"_Z1fILi3EEv1AIXqugtT_Li2ET_ngT_EE", "void f<3>(A<(((3)>(2)))?(3) : (-(3))>)"},
    {"_Z1fIiENSt9enable_ifIXeqstT_Li4EEvE4typeES1_",
     "std::enable_if<(sizeof (int))==(4), void>::type f<int>(int)"},
    {"_Z1fIiEv1AIXsr2ns5TraitIT_EE5valueEE", "void f<int>(A<ns::Trait<int>::value>)"},
    {"_Z1fIiEv1AIXsr5TraitIT_E5valueEES2_", "void f<int>(A<Trait<int>::value>, int)"},
    {"_Z1fIJilEEv1AIXsZT_EXfraa2okIT_EEE", "void f<int, long>(A<2, ((ok<int, long>)&&...)>)"},
    {"_Z1fI1SEDTcldtfp_3getLi1EEET_", "decltype (({parm#1}.get)(1)) f<S>(S)"},
    {"_Z1fIiEvPDTplcvT__EscS0_Li1EE", "void f<int>(decltype (((int)())+(static_cast<int>(1)))*)"},
    {"_Z1fI1SEvNDTtlT_EE4typeE", "void f<S>(decltype (S{})::type)"},
});

std::string repeated(std::string_view part, std::size_t times) {
  std::string text;
  for (std::size_t i = 0; i < times; ++i) {
    text += part;
  }
  return text;
}

/// A function each of whose parameters after the first is a pair of the one before.
std::string doubling_symbol(std::size_t doublings) {
  std::string symbol = "_Z1f1PIiiE";
  for (const char previous : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ").substr(0, doublings)) {
    symbol += "S_I" + repeated(std::string{'S', previous, '_'}, 2) + 'E';
  }
  return symbol;
}

TEST(Itanium, SpellsSymbolsOut) {
  for (const auto& [symbol, text] : examples) {
    EXPECT_EQ(demangle_itanium(symbol), text) << symbol;
  }
}

TEST(Itanium, RefusesWhatIsNotMangled) {
  for (const char* const symbol : {"", "f", "saxpy", "Pf", "_", "Z1fv", "__Z1fv", "?f@@YAXXZ"}) {
    EXPECT_EQ(demangle_itanium(symbol), std::nullopt) << symbol;
  }
}

TEST(Itanium, RefusesMalformedSymbols) {
  for (const char* const symbol :
       {"_Z", "_Z0v", "_Z9shortv", "_Z99999999999999999999fv", "_ZN1a1f", "_Z1fP", "_Z1fvE", "_Z1fS_",
        "_Z1fT_", "_Z1fIiEvT0_", "_Z1fIT_EvT_", "_Z1fIJEEvT_", "_ZNC1Ev"}) {
    EXPECT_EQ(demangle_itanium(symbol), std::nullopt) << symbol;
  }
  EXPECT_EQ(demangle_itanium(std::string_view("_Z3a\0bv", 7)), std::nullopt);
}

TEST(Itanium, RefusesRareGrammar) {
  for (const char* const symbol :
       {"_ZThn8_N1A1fEv", "_Z1fv.constprop.0", "_Z1fDv4_f", "_ZNSsC1Ev", "_ZZ1fvEs"}) {
    EXPECT_EQ(demangle_itanium(symbol), std::nullopt) << symbol;
  }
}

TEST(Itanium, RefusesWhatGccGetsWrong) {
  // The parameter is a reference to the lambda, for which GCC writes "int&&".
  EXPECT_EQ(demangle_itanium("_Z4callIZ1gIiEvRT_EUlvE_EvOS1_"), std::nullopt);
  // For a pointer to this lambda, GCC puts the '*' into the lambda's parameter.
  EXPECT_EQ(demangle_itanium("_Z1fPZ1gvEUlPFvvEE_"), std::nullopt);
}

TEST(Itanium, LimitsTheLengthOfASymbol) {
  EXPECT_EQ(demangle_itanium("_Z65529" + repeated("x", 65529)), repeated("x", 65529));
  EXPECT_EQ(demangle_itanium("_Z65530" + repeated("x", 65530)), std::nullopt);
}

TEST(Itanium, TakesAsManyParametersAsAKernelCanHave) {
  EXPECT_EQ(demangle_itanium("_Z1k" + repeated("c", 32764)), "k(" + repeated("char, ", 32763) + "char)");
}

TEST(Itanium, LimitsNesting) {
  EXPECT_EQ(demangle_itanium("_Z1f" + repeated("P", 100) + 'i'), "f(int" + repeated("*", 100) + ')');

  for (const std::string& symbol :
       {"_Z1f" + repeated("P", 1000) + 'i', "_Z1fI" + repeated("J", 500) + repeated("E", 500) + "Evv",
        "_Z1fIX" + repeated("ng", 500) + "Li1EEEvv", "_Z" + repeated("Z", 1000),
        "_ZN" + repeated("1a", 500) + 'E'}) {
    EXPECT_EQ(demangle_itanium(symbol), std::nullopt) << symbol;
  }
}

TEST(Itanium, LimitsTheLengthOfTheText) {
  EXPECT_EQ(demangle_itanium(doubling_symbol(1)), "f(P<int, int>, P<P<int, int>, P<int, int> >)");
  EXPECT_NE(demangle_itanium(doubling_symbol(8)), std::nullopt);
  EXPECT_EQ(demangle_itanium(doubling_symbol(36)), std::nullopt);
}

#ifdef KILN_HAS_GCC_DEMANGLER
std::optional<std::string> demangled_by_gcc(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? std::optional<std::string>(text.get()) : std::nullopt;
}

/// An example in which a few characters have given way to a few of another.
std::string mutant(std::mt19937& random) {
  std::string symbol(examples[random() % examples.size()].symbol);
  const std::string_view donor = examples[random() % examples.size()].symbol;
  const std::size_t from = random() % donor.size();
  const std::string_view piece = donor.substr(from, random() % 5);
  const std::size_t to = 2 + random() % (symbol.size() - 1);
  return symbol.replace(to, random() % 3, piece);
}

TEST(Itanium, AgreesWithGccOrRefuses) {
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < 20'000; ++i) {
    const std::string symbol = mutant(random);
    if (const auto text = demangle_itanium(symbol)) {
      ASSERT_EQ(text, demangled_by_gcc(symbol)) << symbol;
      ++accepted;
    }
  }
  EXPECT_GT(accepted, 2'000);
}
#endif

}  // namespace
}  // namespace kiln
