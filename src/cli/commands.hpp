// The commands, each with its parsed arguments. Each returns the exit status, or throws a kiln::Error.
#pragma once

#include <string>
#include <vector>

#include <kiln/runtime.hpp>

namespace kiln::cli {

inline constexpr int exit_done = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_usage = 2;

struct CommonArguments {
  std::string cache_dir;
  bool json = false;
  std::string arch = "native";
  int jobs = 0;

  [[nodiscard]] RuntimeOptions runtime_options() const {
    return {.cache_dir = cache_dir, .compile_jobs = jobs};
  }
};

struct CompileArguments {
  std::string file;
  std::vector<std::string> kernels;
  std::vector<std::string> defines;
  std::vector<std::string> include_dirs;
  std::vector<std::string> flags;
  std::string output;
  bool ptx = false;
};

struct WarmArguments {
  bool check = false;
};

int run_compile(const CommonArguments& common, const CompileArguments& arguments);
int run_warm(const CommonArguments& common, const WarmArguments& arguments);
int run_ops(const CommonArguments& common);
int run_doctor(const CommonArguments& common);

}  // namespace kiln::cli
