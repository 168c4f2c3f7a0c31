// Trials that need a fresh process, or a directory.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>

#include "bench.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"

namespace kiln::bench {

/// What a program beside this one prints, which must be JSON.
inline Json output_of(std::string_view program, const std::vector<std::string>& arguments) {
  std::string command = shell_word((platform::program_directory().value_or(".") / program).string());
  for (const std::string& argument : arguments) {
    command += ' ' + shell_word(argument);
  }

  // NOLINTNEXTLINE(bugprone-command-processor): every word is quoted
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command.c_str(), "r"), pclose);
  Json json = output ? Json::parse(output.get(), nullptr, false) : Json();
  if (!json.is_structured()) {
    throw std::runtime_error("a trial failed: " + command);
  }
  return json;
}

inline Json output_of_self(const std::vector<std::string>& arguments) {
  return output_of(platform::program_file().value_or("kiln_bench").filename().string(), arguments);
}

class TrialDirectory {
 public:
  TrialDirectory() { std::filesystem::create_directory(path_); }
  TrialDirectory(const TrialDirectory&) = delete;
  TrialDirectory& operator=(const TrialDirectory&) = delete;

  ~TrialDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / platform::temporary_name("kiln-bench");
};

}  // namespace kiln::bench
