#include "compile/output/unused_constants.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "compile/output/kernel_names.hpp"
#include "compile/output/ptx.hpp"
#include "compile/syntax/code.hpp"
#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Each constant takes the driver about 4 µs to load.
constexpr int least_worth_removing = 64;

/// This text ends the raw string that holds the PTX.
constexpr std::string_view assembly_end = ")kiln\"";

using NameSet = std::set<std::string, std::less<>>;

/// Returns the names that the tree declares as constants, and nowhere as variables in device memory.
NameSet constants_declared_in(const SourceTree& tree) {
  NameSet constants;
  NameSet variables;
  for (const SourceFile& file : tree.files) {
    const Code code(*file.text);
    for (const std::string_view statement : split(code.text(), ";{}")) {
      const std::vector<std::string_view> words = find_words(statement);
      const auto has = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
      const bool is_in_memory = has("__device__") || has("__constant__") || has("__managed__");
      if (!is_in_memory && !has("constexpr") && !(has("static") && has("const"))) {
        continue;
      }

      // A variable's name comes before its initialiser or its extent, or last.
      for (const std::string_view word : words) {
        const std::string_view rest = trim(text_after(statement, word));
        if (rest.empty() || rest.front() == '=' || rest.front() == '[') {
          (is_in_memory ? variables : constants).emplace(word);
        }
      }
    }
  }
  std::erase_if(constants, [&](const std::string& name) { return variables.contains(name); });
  return constants;
}

/// Turns "a::b<c<int>::d>::e" into "a::b<>::e".
std::string without_template_arguments(std::string_view name) {
  std::string outer;
  int depth = 0;
  for (const char c : name) {
    depth -= static_cast<int>(c == '>');
    outer.append(depth == 0 ? 1 : 0, c);
    depth += static_cast<int>(c == '<');
  }
  return outer;
}

/// PTX does not tell a constant from a variable that only the host uses. So this accepts only variables in
/// CCCL's own names, and those of templates that the source declares as constants.
bool is_surely_constant(std::string_view symbol, const NameSet& declared) {
  constexpr std::array<std::string_view, 7> of_cccl = {
      "cuda::std::", "cuda::ptx::", "cuda::__", "cub::CUB_", "thrust::THRUST_", "nv::target::", "__cccl_"};
  const std::string name = without_template_arguments(variable_name(std::string(symbol)));
  if (std::ranges::any_of(of_cccl, [&](std::string_view it) { return name.starts_with(it); })) {
    return true;
  }
  const std::vector<std::string_view> words = find_words(name);
  return contains(name, "<>") && !words.empty() && declared.contains(words.back());
}

}  // namespace

std::optional<std::string> without_unused_constants(std::string_view ptx, const SourceTree& tree) {
  if (read_ptx_variables(ptx).size() < least_worth_removing || contains(ptx, assembly_end)) {
    return std::nullopt;
  }

  const NameSet constants = constants_declared_in(tree);
  std::unordered_map<std::string_view, int> mentions;
  for (const std::string_view word : split(ptx, " \t\n,;=+[](){}")) {
    ++mentions[word];
  }

  std::string rest;
  int removed = 0;
  for (const std::string_view line : split(ptx, "\n")) {
    const std::vector<std::string_view> declared = read_ptx_variables(line);
    if (!declared.empty() && line.ends_with(';') && mentions[declared.front()] == 1 &&
        is_surely_constant(declared.front(), constants)) {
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
