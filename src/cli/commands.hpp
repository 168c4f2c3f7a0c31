// The commands, each with its parsed arguments. Each returns the exit status, or throws a kiln::Error.
#pragma once

#include <optional>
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
  std::string driver;
  int jobs = 0;
  double timeout = Isolation().time_limit.count();
  std::string memory_limit = "8GiB";

  /// Returns options with which the runtime compiles in workers, and records nothing.
  [[nodiscard]] RuntimeOptions runtime_options() const;
};

struct CompileArguments {
  std::string file;
  std::vector<std::string> kernels;
  std::vector<std::string> defines;
  std::vector<std::string> include_dirs;
  std::vector<std::string> flags;
  std::vector<std::string> link;
  bool no_lto = false;
  std::string output;
  bool ptx = false;
};

struct WarmArguments {
  std::vector<std::string> manifests;
  bool check = false;
  bool push = false;
  bool remote = false;
};

struct PruneArguments {
  std::string max_size;
  std::optional<double> unused_days;
};

int run_compile(const CommonArguments& common, const CompileArguments& arguments);
int run_warm(const CommonArguments& common, const WarmArguments& arguments);
int run_cache_stats(const CommonArguments& common);
int run_cache_list(const CommonArguments& common);
int run_cache_verify(const CommonArguments& common, bool remove);
int run_cache_prune(const CommonArguments& common, const PruneArguments& arguments);
int run_cache_clear(const CommonArguments& common, bool tuning);
int run_key_generate(const CommonArguments& common, const std::string& name);
int run_key_show(const CommonArguments& common, const std::string& file);
int run_ops(const CommonArguments& common);
int run_doctor(const CommonArguments& common);

}  // namespace kiln::cli
