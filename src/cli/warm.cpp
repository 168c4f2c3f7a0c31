#include <atomic>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <utility>

#include <nlohmann/json.hpp>

#include <kiln/warm.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "manifest/document.hpp"
#include "platform/paths.hpp"
#include "platform/terminal.hpp"

namespace kiln::cli {
namespace {

/// Shows progress as a bar on a terminal, and in a log as a line for each binary that was not cached.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void show(const WarmResult& result, const WarmProgress& progress) {
    const std::string label =
        printable_line(formatted("{} {} {}", name_of(result.outcome), result.target, result.name));
    if (terminal_width_ && result.outcome == WarmOutcome::compiled) {
      constexpr std::size_t cells = 24;
      const std::string filled(cells * progress.done / progress.total, '#');
      const std::string line =
          formatted("[{:.<{}}] {}/{} {}", filled, cells, progress.done, progress.total, label);
      std::fputs((clear_line + std::string(first_bytes(line, *terminal_width_ - 1))).c_str(), stderr);
      is_drawn_ = true;
    } else if (result.outcome != WarmOutcome::cached) {
      erase();
      print_message(formatted("[{}/{}] {}", progress.done, progress.total, label));
    }
  }

  void erase() noexcept {
    if (std::exchange(is_drawn_, false)) {
      std::fputs(clear_line, stderr);
    }
  }

 private:
  static constexpr const char* clear_line = "\r\x1b[K";

  std::optional<int> terminal_width_ = platform::terminal_width();
  bool is_drawn_ = false;
};

/// Reads a manifest whose paths are relative to the working directory.
Manifest read_stream(std::istream& stream, const std::string& name) {
  std::string text(manifest::max_file_bytes + 1, '\0');
  text.resize(static_cast<std::size_t>(stream.read(text.data(), std::ssize(text)).gcount()));
  return Manifest::text(text, path_of(name));
}

Manifest read_manifest(const std::string& path) {
  std::error_code absent;
  if (path == "-") {
    return read_stream(std::cin, "standard input");
  }
  if (std::filesystem::is_fifo(path_of(path), absent)) {
    std::ifstream pipe(path_of(path), std::ios::binary);
    return read_stream(pipe, "a pipe");
  }
  if (absent && (parse_real(path) || path.starts_with("sm_"))) {
    fail(ErrorCode::invalid_argument,
         "there is no manifest {}. For several architectures, write --arch 8.0,9.0", path);
  }
  return Manifest::file(path_of(path));
}

}  // namespace

int run_warm(const CommonArguments& common, const WarmArguments& arguments) {
  const auto start = std::chrono::steady_clock::now();
  Manifest manifest;
  for (const std::string& path : arguments.manifests) {
    manifest.merge(read_manifest(path));
  }
  Runtime runtime(common.runtime_options());

  std::atomic<bool> is_interrupted = false;
  const platform::InterruptWatch watch([&] {
    is_interrupted = true;
    runtime.shutdown();
  });

  ProgressBar bar;
  const WarmOptions options{.arch = common.arch,
                            .driver = common.driver,
                            .check_only = arguments.check,
                            .on_progress =
                                [&](const WarmResult& result, const WarmProgress& so_far) {
                                  if (!is_interrupted) {
                                    bar.show(result, so_far);
                                  }
                                },
                            .push = arguments.push,
                            .remote = arguments.remote};
  const WarmReport report =
      arguments.manifests.empty() ? warm(runtime, options) : warm(runtime, manifest, options);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  bar.erase();

  print_errors(report);
  if (is_interrupted) {
    print_error("interrupted. The cache is valid, and the same command will do the rest");
  }
  Json object = json_of(report);
  object["fetched"] = report.fetched();
  object["pushed"] = report.pushed();
  object["seconds"] = elapsed.count();
  print_result(common.json, object, formatted("{} in {:.3f} s", summary_of(report), elapsed.count()));
  return report.complete() ? exit_done : exit_failed;
}

}  // namespace kiln::cli
