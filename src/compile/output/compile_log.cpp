#include "compile/output/compile_log.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Sets `figure` to the number before `unit`, if the line has one.
void read_figure(std::string_view line, std::string_view unit, int& figure) {
  if (const std::size_t end = line.find(unit); end != npos) {
    const std::string_view before = line.substr(0, end);
    figure = static_cast<int>(parse_integer(before.substr(before.rfind(' ') + 1)).value_or(0));
  }
}

}  // namespace

std::optional<ErrorPlace> first_error(std::string_view log) {
  // An error reads "dir/a.cu(12): error: ..." or "a.cu(3): catastrophic error: ...". Quoted source is
  // indented.
  for (const std::string_view line : split(log, "\n")) {
    const std::size_t close = std::min(line.find("): error"), line.find("): catastrophic error"));
    const std::size_t open = close == npos ? npos : line.rfind('(', close);
    if (open == npos || line.starts_with(' ')) {
      continue;
    }
    if (const auto number = parse_integer(line.substr(open + 1, close - open - 1))) {
      return ErrorPlace{std::string(line.substr(0, open)), static_cast<int>(*number)};
    }
  }
  return std::nullopt;
}

bool lacks_library_name(std::string_view log) {
  return contains(log, "namespace \"std\" has no member");
}

void add_resources(std::vector<KernelInfo>& kernels, std::string_view log) {
  constexpr std::string_view heading = "Function properties for ";
  auto kernel = kernels.end();

  for (const std::string_view line : split(log, "\n")) {
    if (const std::size_t at = line.find(heading); at != npos) {
      kernel = std::ranges::find(kernels, trim(line.substr(at + heading.size())), &KernelInfo::symbol);
    } else if (kernel != kernels.end()) {
      read_figure(line, " bytes stack frame", kernel->stack_bytes);
      read_figure(line, " bytes spill stores", kernel->spill_store_bytes);
      read_figure(line, " bytes spill loads", kernel->spill_load_bytes);
      read_figure(line, " registers", kernel->registers);
      read_figure(line, " bytes smem", kernel->shared_bytes);
    }
  }
}

bool reports_lost_speed(std::string_view log) {
  return contains(log, "Potential Performance Loss");
}

std::string warnings_in(std::string_view log) {
  std::string warnings;
  for (const std::string_view line : split(log, "\n")) {
    const bool is_report = line.starts_with("ptxas info") || contains(line, " bytes stack frame, ");
    if (!is_report || reports_lost_speed(line)) {
      warnings.append(line).append("\n");
    }
  }
  return warnings;
}

}  // namespace kiln::compile
