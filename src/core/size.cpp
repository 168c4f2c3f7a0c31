#include "core/size.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln {

std::uint64_t parse_size(std::string_view text, std::string_view name) {
  const std::string lower = to_lower(trim(text));
  const std::string_view digits = std::string_view(lower).substr(0, lower.find_first_not_of("0123456789."));
  std::string_view unit = trim(std::string_view(lower).substr(digits.size()));

  double scale = 1;
  if (const std::size_t prefix = unit.empty() ? npos : std::string_view("kmgt").find(unit[0]);
      prefix != npos) {
    unit.remove_prefix(1);
    scale = std::pow(consume(unit, "i") ? 1024 : 1000, prefix + 1);
  }
  consume(unit, "b");

  const auto number = parse_real(digits);
  if (!number || !unit.empty() || *number * scale > 0x1p62) {
    fail(ErrorCode::invalid_argument, "{} is '{}', but must be a size such as 500M or 2GiB", name, text);
  }
  return static_cast<std::uint64_t>(std::ceil(*number * scale));
}

std::string size_text(std::uint64_t bytes) {
  std::string text = formatted("{} bytes", bytes);
  auto value = static_cast<double>(bytes);
  for (const char* const unit : {"KiB", "MiB", "GiB", "TiB"}) {
    if (value >= 1024) {
      value /= 1024;
      text = formatted("{:.1f} {}", value, unit);
    }
  }
  return text;
}

}  // namespace kiln
