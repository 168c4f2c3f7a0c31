#include "compile/prepare/brackets.hpp"

#include <numeric>

#include "core/text.hpp"

namespace kiln::compile {

Brackets::Brackets(const TranslationUnit& unit) : unit_(unit), partners_(unit.tokens.size()) {
  std::iota(partners_.begin(), partners_.end(), 0);
  std::vector<std::uint32_t> open;
  for (std::uint32_t i = 0; i < partners_.size(); ++i) {
    const std::string_view token = unit.text(i);
    if (opens(token)) {
      open.push_back(i);
    } else if (closes(token)) {
      if (open.empty() || !is_listed("() [] {}", std::string(unit.text(open.back())).append(token))) {
        return;
      }
      partners_[i] = open.back();
      partners_[open.back()] = i;
      open.pop_back();
    }
  }
}

std::size_t Brackets::partner(std::size_t index) const {
  return index < partners_.size() && partners_[index] != index ? partners_[index] : npos;
}

std::size_t Brackets::after(std::size_t index) const {
  if (!opens(unit_.text(index))) {
    return index + 1;
  }
  return partner(index) != npos ? partner(index) + 1 : partners_.size();
}

std::size_t Brackets::after_attribute(std::size_t index) const {
  const std::string_view token = unit_.text(index);
  const std::string_view next = unit_.text(index + 1);
  if (token == pragma_token || (token == "[" && next == "[")) {
    return after(index);
  }

  constexpr std::string_view attributes =
      "__attribute__ __attribute __declspec alignas _Pragma __pragma __align__ __builtin_align__ "
      "__launch_bounds__ __cluster_dims__ __maxnreg__ __local_maxnreg__ __block_size__";
  const bool may_be_one = next == "(" && (token.starts_with('_') || token.starts_with('a'));
  return may_be_one && is_listed(attributes, token) ? after(index + 1) : index;
}

}  // namespace kiln::compile
