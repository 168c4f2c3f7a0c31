#include "compile/unused_constants.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "compile/kernel_names.hpp"
#include "compile/ptx_kernels.hpp"
#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Each takes the driver about 4 µs.
constexpr int least_worth_removing = 64;

/// PTX does not tell a constant from a variable that only the host uses, so only the toolkit's and those of
/// templates' traits go.
bool is_surely_constant(std::string_view symbol) {
  constexpr std::array<std::string_view, 5> starts = {"cuda::", "cub::", "thrust::", "nv::", "__"};
  const std::string name = variable_name(std::string(symbol));
  const bool is_member_or_trait = contains(name, ">::") || contains(name, "_v<");
  return is_member_or_trait ||
         std::ranges::any_of(starts, [&](std::string_view it) { return name.starts_with(it); });
}

}  // namespace

std::optional<std::string> without_unused_constants(std::string_view ptx) {
  if (read_ptx_variables(ptx).size() < least_worth_removing) {
    return std::nullopt;
  }

  std::unordered_map<std::string_view, int> mentions;
  for (const std::string_view word : split(ptx, " \t\n,;=+[](){}")) {
    ++mentions[word];
  }

  std::string rest;
  int removed = 0;
  for (const std::string_view line : split(ptx, "\n")) {
    const std::vector<std::string_view> declared = read_ptx_variables(line);
    if (!declared.empty() && line.ends_with(';') && mentions[declared.front()] == 1 &&
        is_surely_constant(declared.front())) {
      ++removed;
    } else {
      rest.append(line).append("\n");
    }
  }
  return removed >= least_worth_removing ? std::optional(rest) : std::nullopt;
}

std::string as_inline_assembly(std::string_view ptx) {
  // Assembly outside a function is ignored. So this closes the function that it stands in, and opens another
  // for the compiler's closing brace. ptxas drops both.
  const std::string_view body = ptx.substr(ptx.find('\n', ptx.find(".address_size")));
  return formatted(R"source(extern "C" __device__ __attribute__((used)) void __kiln_before() {{
asm volatile(R"kiln(ret; }}{}
.func __kiln_after() {{)kiln");
}})source",
                   body);
}

}  // namespace kiln::compile
