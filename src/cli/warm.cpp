#include <atomic>
#include <chrono>
#include <fstream>
#include <iostream>

#include <nlohmann/json.hpp>

#include <kiln/warm.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "core/text.hpp"
#include "manifest/document.hpp"
#include "platform/paths.hpp"
#include "platform/terminal.hpp"

namespace kiln::cli {
namespace {

/// Its paths are relative to the working directory.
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

  Progress progress;
  const WarmOptions options{.arch = common.arch,
                            .driver = common.driver,
                            .check_only = arguments.check,
                            .on_progress = [&](const WarmResult& result, const WarmProgress& so_far) {
                              if (!is_interrupted) {
                                progress.show(result, so_far.done, so_far.total);
                              }
                            }};
  const WarmReport report =
      arguments.manifests.empty() ? warm(runtime, options) : warm(runtime, manifest, options);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  progress.erase_bar();

  print_errors(report);
  if (is_interrupted) {
    print_error("interrupted. The cache is valid, and the same command will do the rest");
  }
  if (common.json) {
    Json object = json_of(report);
    object["seconds"] = elapsed.count();
    print_json(object);
  } else {
    print_result(formatted("{} in {:.3f} s", summary_of(report), elapsed.count()));
  }
  return report.complete() ? exit_done : exit_failed;
}

}  // namespace kiln::cli
