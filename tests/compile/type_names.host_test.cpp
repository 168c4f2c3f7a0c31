#include <cstdint>
#include <limits>

#include "core/format.hpp"
#include "platform/system.hpp"
#include "support/fixture.hpp"

// NOLINTBEGIN(misc-use-internal-linkage): device code cannot name a type in an anonymous namespace
namespace geometry {

enum class Axis : unsigned char { x, y };

template <class T, int N>
struct Vector {};

}  // namespace geometry
// NOLINTEND(misc-use-internal-linkage)

namespace kiln::test {
namespace {

TEST(TemplateArguments, SpellTypesAsDeviceCodeDoes) {
  EXPECT_EQ(instantiation("f", {type_of<std::uint16_t>(), type_of<const std::int64_t*>(),
                                type_of<signed char>(), type_of<Half>(), DType::bf16, "float4"}),
            formatted("f<unsigned short, const {}*, signed char, __half, __nv_bfloat16, float4>",
                      platform::is_windows ? "long long" : "int64_t"));
  EXPECT_EQ(instantiation("f", {DType::i64, type_of<long long>()}), "f<int64_t, long long>");
  EXPECT_EQ((type_of<geometry::Vector<std::size_t, 3>>().text()),
            platform::is_windows ? "geometry::Vector<unsigned long long,3>" : "geometry::Vector<uint64_t,3>");
  EXPECT_EQ(instantiation("f", {}), "f");
}

TEST(TemplateArguments, AreTheSameFromEveryHostCompiler) {
  for (const char* const spelling :
       {"const char* kiln::detail::spelling_of() [with T = {anonymous}::Box<long long unsigned int, short "
        "int*>]",
        "const char *kiln::detail::spelling_of() [T = (anonymous namespace)::Box<unsigned long long, short "
        "*>]",
        "const char *__cdecl kiln::detail::spelling_of<struct `anonymous-namespace'::Box<unsigned "
        "__int64,short *>>(void) noexcept"}) {
    EXPECT_EQ(detail::type_name(spelling), "Box<unsigned long long,short*>");
  }
}

using InstantiationTest = RuntimeTest;

TEST_F(InstantiationTest, GivesTheTemplateTheHostsTypesAndValues) {
  const Program program = runtime.program(Source::text(R"(
    #include <cstdint>
    namespace geometry { enum class Axis : unsigned char { x, y }; template <class T, int N> struct Vector {}; }
    template <class, class> constexpr bool same = false;
    template <class T> constexpr bool same<T, T> = true;

    template <class T, geometry::Axis A, bool B, int I, int64_t Least, uint64_t Most, int Threads>
    __global__ void k() {
      static_assert(same<T, geometry::Vector<int64_t, 2>> && A == geometry::Axis::y && B && I == -3);
      static_assert(Least == INT64_MIN && Most == UINT64_MAX && Threads == 128);
    })"));

  enum : std::uint8_t { threads = 128 };
  const std::string name = instantiation(
      "k", {type_of<geometry::Vector<std::int64_t, 2>>(), geometry::Axis::y, true, -3,
            std::numeric_limits<std::int64_t>::min(), std::numeric_limits<std::uint64_t>::max(), threads});
  const WarmResult result = warm(program, {name}, {.arch = "compute_90"}).results.at(0);
  EXPECT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
}

}  // namespace
}  // namespace kiln::test
