#pragma once

#include "support/fixture.hpp"

namespace kiln::test {

/// For what a source reaches, and when its binary is made anew, seen through real compiles.
class SourceTest : public RuntimeTest {
 protected:
  /// As a new process would.
  WarmResult compile(const Source& source, const ProgramOptions& program = {}) {
    Runtime fresh(options());
    return warm(fresh.program(source, program), {}, {.arch = "compute_90"}).results.at(0);
  }

  /// Whether the kernel was compiled just now, without a warning, and stores `value`.
  testing::AssertionResult compiles_to(int value, const Source& source, const ProgramOptions& program = {}) {
    const WarmResult result = compile(source, program);
    if (result.outcome != WarmOutcome::compiled) {
      return testing::AssertionFailure() << "it was not compiled. " << result.error;
    }
    if (!result.binary->warnings.empty()) {
      return testing::AssertionFailure() << result.binary->warnings;
    }
    return mentions(result.binary->image, {", " + std::to_string(value) + ";"});
  }

  /// A source whose kernel stores VALUE.
  static std::string storing_value(const std::string& head) {
    return head + "\n__global__ void k(int* out) { *out = VALUE; }";
  }

  Source write_main(const std::string& head, const fs::path& name = "src/main.cu") {
    return Source::file(scratch.write(name, storing_value(head)));
  }

  /// Keeps the file's size and time.
  void edit_unnoticeably(const fs::path& name, std::string_view text) {
    const auto time = fs::last_write_time(scratch / name);
    ASSERT_EQ(fs::file_size(scratch / name), text.size());
    fs::last_write_time(scratch.write(name, text), time);
  }
};

}  // namespace kiln::test
