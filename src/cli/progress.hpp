#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <kiln/warm.hpp>

namespace kiln::cli {

/// On a terminal, a bar that redraws itself. In a log, a line for each binary that was not cached.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase_bar(); }

  void show(const WarmResult& result, std::size_t done, std::size_t total);
  void erase_bar() noexcept;

 private:
  void draw_bar(std::string_view label, std::size_t done, std::size_t total, std::size_t width);

  std::optional<int> terminal_width_;
  bool has_bar_ = false;
};

}  // namespace kiln::cli
