#include <chrono>

#include <nlohmann/json.hpp>

#include <kiln/warm.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/format.hpp"

namespace kiln::cli {
namespace {

void print_progress(const WarmResult& result, std::size_t done, std::size_t total) {
  if (result.outcome != WarmOutcome::cached) {
    print_message(
        formatted("[{}/{}] {} {} {}", done, total, name_of(result.outcome), result.target, result.name));
  }
}

}  // namespace

int run_warm(const CommonArguments& common, const WarmArguments& arguments) {
  const auto start = std::chrono::steady_clock::now();
  Runtime runtime(common.runtime_options());
  const WarmReport report =
      warm(runtime, {.arch = common.arch, .check = arguments.check, .on_progress = print_progress});
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  print_errors(report);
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
