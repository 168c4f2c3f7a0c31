#include <algorithm>
#include <cmath>
#include <map>

#include <nlohmann/json.hpp>

#include "cache/entry.hpp"
#include "cache/eviction.hpp"
#include "cache/store.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/fail.hpp"
#include "core/size.hpp"
#include "core/text.hpp"
#include "deploy/verify.hpp"
#include "jit/binary_record.hpp"
#include "platform/paths.hpp"
#include "runtime/settings.hpp"
#include "tuning/results.hpp"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

using cache::StoredFile;
using Days = std::chrono::duration<double, std::chrono::days::period>;

/// Opens the cache. A directory that does not exist is an empty cache. One that cannot be read is an error.
cache::Store open_store(const CommonArguments& common) {
  const detail::Settings settings = detail::resolve_settings(common.runtime_options());
  cache::Store store(settings.cache_dir, settings.cache_max_size);

  std::error_code error;
  const fs::directory_iterator listing(store.root(), error);
  const bool is_unreadable = error && error != std::errc::no_such_file_or_directory;
  if (const auto reason = is_unreadable ? error.message() : store.why_untrusted()) {
    fail(ErrorCode::system_failed, "cannot use the cache directory {}: {}", text_of(store.root()), *reason);
  }
  return store;
}

cache::Inventory take_inventory(const cache::Store& store) {
  cache::Inventory inventory = cache::take_inventory(store.root());
  std::ranges::for_each(inventory.errors, print_error);
  std::ranges::for_each(inventory.links, print_error);
  if (!platform::stat_file(store.root())) {
    print_error(text_of(store.root()) + " does not exist");
  }
  return inventory;
}

Days idle_time(const StoredFile& file) {
  return std::max(Days(platform::FileTime::clock::now() - file.used), Days(0));
}

std::string count_text(const std::vector<StoredFile>& files) {
  return formatted("{} {}, {}", files.size(), files.size() == 1 ? "entry" : "entries",
                   size_text(total_bytes(files)));
}

std::vector<StoredFile> tuning_files(const cache::Store& store) {
  return cache::take_inventory(store.root(), cache::Contents::tuning_results).entries;
}

std::string why_unreadable(const cache::Store& store, const StoredFile& file) {
  return cache::why_untrusted(store.root(), file.path) ? "(anyone may write to it)" : "(damaged)";
}

int report_removal(const CommonArguments& common, const fs::path& directory, const cache::Pruned& pruned) {
  std::ranges::for_each(pruned.errors, print_error);

  const Json object = {{"removed", pruned.removed.size()},
                       {"removed_bytes", total_bytes(pruned.removed)},
                       {"removed_drafts", pruned.removed_temporary_files},
                       {"entries", pruned.kept.size()},
                       {"bytes", total_bytes(pruned.kept)},
                       {"errors", pruned.errors}};
  print_result(common.json, object,
               formatted("Removed {}. {} now has {}.", count_text(pruned.removed),
                         printable_line(text_of(directory)), count_text(pruned.kept)));
  return pruned.errors.empty() ? exit_done : exit_failed;
}

}  // namespace

int run_cache_stats(const CommonArguments& common) {
  const cache::Store store = open_store(common);
  const std::vector<StoredFile> entries = take_inventory(store).entries;
  std::map<std::pair<std::string, std::string>, std::vector<StoredFile>> by_target;
  for (const StoredFile& entry : entries) {
    const cache::TargetDirectory& directory = entry.key.target_directory;
    by_target[{directory.target, directory.compiler}].push_back(entry);
  }

  Json groups = Json::array();
  std::string text = formatted("{}: {}, of at most {}", printable_line(text_of(store.root())),
                               count_text(entries), size_text(store.max_bytes()));
  for (const auto& [directory, files] : by_target) {
    const auto& [target, compiler] = directory;
    groups.push_back({{"target", target},
                      {"compiler", compiler},
                      {"entries", files.size()},
                      {"bytes", total_bytes(files)}});
    text += formatted("\n  {:<12} {}  {}", target, compiler, count_text(files));
  }

  const std::size_t tuning_results = tuning_files(store).size();
  text += tuning_results > 0 ? formatted("\n  tuning results: {}", tuning_results) : "";

  const Json object = {
      {"directory", text_of(store.root())}, {"entries", entries.size()}, {"bytes", total_bytes(entries)},
      {"max_bytes", store.max_bytes()},     {"groups", groups},          {"tuning_results", tuning_results}};
  print_result(common.json, object, text);
  return exit_done;
}

int run_cache_list(const CommonArguments& common) {
  const cache::Store store = open_store(common);
  std::vector<StoredFile> entries = take_inventory(store).entries;
  std::ranges::sort(entries, std::greater(), [](const StoredFile& it) { return std::tie(it.used, it.path); });

  Json list = Json::array();
  for (const StoredFile& entry : entries) {
    const auto record = detail::read_record(store.root(), entry.key);
    const std::string name = record ? record->provenance.name() : why_unreadable(store, entry);
    if (common.json) {
      list.push_back({{"path", entry.path},
                      {"name", name},
                      {"target", entry.key.target_directory.target},
                      {"compiler", entry.key.target_directory.compiler},
                      {"options", record ? record->provenance.options : std::vector<std::string>()},
                      {"bytes", entry.bytes},
                      {"last_used", platform::FileTime::clock::to_time_t(entry.used)}});
    } else {
      print_row(formatted("{:.8}  {:<10} {}  {:>10}  {:>5.1f} days ago  {}", entry.key.hash,
                          entry.key.target_directory.target, entry.key.target_directory.compiler,
                          size_text(entry.bytes), idle_time(entry).count(), name));
    }
  }

  Json tuning_results = Json::array();
  for (const StoredFile& file : tuning_files(store)) {
    const auto result = detail::read_tuning_result(store.root(), file.key)
                            .value_or(detail::TuningResult{.subject = why_unreadable(store, file)});
    tuning_results.push_back({{"path", file.path},
                              {"gpu", result.gpu},
                              {"name", result.subject},
                              {"problem", result.problem},
                              {"winner", result.winner}});
    if (!common.json) {
      print_row(formatted("{:.8}  tuned on {}: {} for '{}': {}", file.key.hash, result.gpu, result.subject,
                          result.problem, result.winner));
    }
  }

  if (common.json) {
    print_json({{"entries", list}, {"tuning_results", tuning_results}});
  }
  return exit_done;
}

int run_cache_verify(const CommonArguments& common, bool remove) {
  const cache::Store store = open_store(common);
  const cache::Inventory inventory = take_inventory(store);
  const std::vector<StoredFile>& entries = inventory.entries;
  std::map<std::string, std::string> faults;
  for (const StoredFile& entry : entries) {
    const auto distrust = cache::why_untrusted(store.root(), entry.path);
    if (const auto fault = distrust ? distrust : deploy::fault_of_entry(store.root(), entry.key)) {
      faults[entry.path] = *fault;
      print_error(formatted("{}: {}", text_of(store.root() / entry.path), *fault));
    }
  }

  cache::Pruned pruned;
  if (remove && !faults.empty()) {
    pruned = cache::prune(store.root(),
                          {.must_remove = [&](const StoredFile& it) { return faults.contains(it.path); }});
    std::ranges::for_each(pruned.errors, print_error);
  }

  const std::size_t removed = pruned.removed.size();
  const Json object = {
      {"entries", entries.size()}, {"damaged", faults.size()}, {"removed", removed}, {"faults", faults}};
  const char* const advice =
      faults.empty() || remove ? "" : " Warming repairs them, and --remove removes them.";
  print_result(
      common.json, object,
      formatted("{}: {} damaged, {} removed.{}", count_text(entries), faults.size(), removed, advice));

  const bool saw_all =
      platform::stat_file(store.root()) && inventory.errors.empty() && inventory.links.empty();
  return saw_all && faults.size() <= removed ? exit_done : exit_failed;
}

int run_cache_prune(const CommonArguments& common, const PruneArguments& arguments) {
  const cache::Store store = open_store(common);
  if (!store.is_on() && arguments.max_size.empty()) {
    fail(ErrorCode::invalid_argument,
         "KILN_CACHE_MAX_SIZE is 0, which turns the cache off. Say what to keep with --max-size");
  }
  const double days = arguments.unused_days.value_or(HUGE_VAL);
  if (std::isnan(days) || days < 0) {
    fail(ErrorCode::invalid_argument, "--unused-for is {}, but must be a number of days", days);
  }

  const cache::PruneRules rules{
      .max_bytes =
          arguments.max_size.empty() ? store.max_bytes() : parse_size(arguments.max_size, "--max-size"),
      .must_remove = [&](const StoredFile& it) { return idle_time(it).count() >= days; }};
  return report_removal(common, store.root(), cache::prune(store.root(), rules));
}

int run_cache_clear(const CommonArguments& common, bool tuning) {
  const fs::path root = open_store(common).root();
  const cache::PruneRules all{.must_remove = [](const StoredFile&) { return true; }, .abandoned_age = {}};
  if (tuning) {
    return report_removal(common, root / cache::format_folder / cache::tuning_folder,
                          cache::prune(root, all, cache::Contents::tuning_results));
  }
  cache::prune(root, all, cache::Contents::source_indices);
  return report_removal(common, root, cache::prune(root, all));
}

}  // namespace kiln::cli
