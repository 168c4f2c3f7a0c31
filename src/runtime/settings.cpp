#include "runtime/settings.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cache/store.hpp"
#include "core/fail.hpp"
#include "core/logger.hpp"
#include "core/size.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

/// Returns `path` made absolute. `name` is the setting that it came from.
fs::path pinned(const fs::path& path, std::string_view name) {
  if (platform::starts_unexpanded(path)) {
    fail(
        ErrorCode::invalid_argument,
        "{} starts with '{}', which has no value here. Write the path in full, or start it with ./ if a file "
        "has that name",
        name, text_of(*path.begin()));
  }
  return platform::absolute_path(path);
}

/// Reads a path as one in an environment variable is read, because options often come from a settings file.
fs::path path_in_option(const fs::path& option) {
  return platform::expand_path(text_of(option));
}

std::optional<fs::path> given_path(const std::optional<fs::path>& option, const char* variable) {
  const fs::path path = path_in_option(option.value_or(fs::path()));
  return path.empty() ? platform::path_variable(variable) : path;
}

std::optional<fs::path> path_setting(const std::optional<fs::path>& option, const char* variable) {
  const std::optional<fs::path> path = given_path(option, variable);
  return path ? pinned(*path, variable) : path;
}

std::optional<fs::path> library_setting(const std::optional<fs::path>& option, const char* variable) {
  const std::optional<fs::path> path = given_path(option, variable);
  return path && *path != "none" ? pinned(*path, variable) : path;
}

std::vector<fs::path> prebuilt_setting(const std::optional<std::vector<fs::path>>& option) {
  constexpr const char* variable = "KILN_PREBUILT";
  std::vector<fs::path> paths = option ? *option : platform::paths_variable(variable);
  if (option) {
    std::ranges::transform(paths, paths.begin(), path_in_option);
    std::erase(paths, fs::path());
  }
  for (fs::path& path : paths) {
    path = pinned(path, variable);
  }
  return paths;
}

/// Returns `option` if it is given, and otherwise the value of `variable`, which `parse` reads.
template <class T, class Parse>
T word_setting(const std::optional<T>& option, const char* variable, const char* default_word, Parse parse,
               std::string_view choices) {
  if (option) {
    return *option;
  }

  const std::string text = platform::trimmed_variable(variable).value_or(default_word);
  const std::optional<T> value = parse(text);
  if (!value) {
    fail(ErrorCode::invalid_argument, "{} is '{}', but must be {}", variable, text, choices);
  }
  return *value;
}

std::optional<OnMiss> parse_on_miss(std::string_view text) {
  constexpr auto words = std::to_array<std::string_view>({"compile", "warn", "error"});
  const auto found = std::ranges::find(words, to_lower(text));
  return found != words.end() ? std::optional(static_cast<OnMiss>(found - words.begin())) : std::nullopt;
}

std::uint64_t max_size_from_environment() {
  constexpr const char* name = "KILN_CACHE_MAX_SIZE";
  const auto text = platform::trimmed_variable(name);
  return text ? parse_size(*text, name) : cache::default_max_bytes;
}

/// Parses a time such as "500ms", "10 s", "2min" or "1.5", which is in seconds.
std::optional<remote::Seconds> parse_time(std::string_view text) {
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
      {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}});
  const std::size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto unit =
      std::ranges::find(units, to_lower(trim(text.substr(end))), &std::pair<std::string_view, double>::first);
  const std::optional<double> number = parse_real(text.substr(0, end));
  return number && unit != units.end() ? std::optional(remote::Seconds(*number * unit->second))
                                       : std::nullopt;
}

remote::Seconds time_setting(const std::optional<remote::Seconds>& option, const char* variable,
                             const char* usual, remote::Seconds least) {
  const remote::Seconds time =
      word_setting(option, variable, usual, parse_time, "a time such as 500ms or 10s");
  if (std::isnan(time.count()) || time < least || time > std::chrono::days(1)) {
    fail(ErrorCode::invalid_argument, "{} is {} s, but must be from {} s to a day", variable, time.count(),
         least.count());
  }
  return time;
}

/// An empty option turns off what the variable would give. No error quotes the value, which may be a secret
/// by mistake.
std::optional<fs::path> secret_path_setting(const std::optional<fs::path>& option, const char* variable) {
  const std::optional<fs::path> path = option == fs::path() ? std::nullopt : given_path(option, variable);
  return path ? std::optional(platform::absolute_path(*path)) : std::nullopt;
}

remote::Settings remote_settings(const RemoteOptions& options) {
  const auto text_setting = [](const std::optional<std::string>& option, const char* variable) {
    return option ? std::string(trim(*option)) : platform::trimmed_variable(variable).value_or("");
  };
  remote::Settings settings{.keys = text_setting(options.keys, "KILN_REMOTE_KEYS")};
  if (!settings.keys.empty()) {
    settings.keys_file = platform::absolute_path(platform::expand_path(settings.keys));
  }
  const std::string url = text_setting(options.url, "KILN_REMOTE");
  if (url.empty()) {
    return settings;
  }

  remote::Server& server = settings.server.emplace(remote::Server::at(url));
  server.token_file = secret_path_setting(options.token_file, "KILN_REMOTE_TOKEN_FILE");
  server.ca_file = path_setting(options.ca_file, "KILN_REMOTE_CA");
  settings.signing_key = secret_path_setting(options.signing_key, "KILN_REMOTE_SIGNING_KEY");
  settings.wait = time_setting(options.wait, "KILN_REMOTE_WAIT", "500ms", {});
  settings.timeout =
      time_setting(options.timeout, "KILN_REMOTE_TIMEOUT", "10s", std::chrono::milliseconds(1));
  if (!settings.has_keys()) {
    fail(ErrorCode::invalid_argument,
         "KILN_REMOTE is set, so KILN_REMOTE_KEYS must have the public keys to trust. `kiln key generate` "
         "makes one");
  }
  return settings;
}

void check_options(const RuntimeOptions& options) {
  if (options.device < 0) {
    fail(ErrorCode::invalid_argument, "RuntimeOptions::device is {}, but must not be negative",
         options.device);
  }
  if (options.compile_jobs < 0) {
    fail(ErrorCode::invalid_argument, "RuntimeOptions::compile_jobs is {}, but must not be negative",
         options.compile_jobs);
  }

  if (options.on_miss && (*options.on_miss < OnMiss::compile || *options.on_miss > OnMiss::error)) {
    fail(ErrorCode::invalid_argument, "RuntimeOptions::on_miss is {}, which is no OnMiss",
         static_cast<int>(*options.on_miss));
  }
  if (options.log_level && (*options.log_level < LogLevel::error || *options.log_level > LogLevel::debug)) {
    fail(ErrorCode::invalid_argument, "RuntimeOptions::log_level is {}, which is no LogLevel",
         static_cast<int>(*options.log_level));
  }

  if (static_cast<bool>(options.scratch_allocator.allocate) !=
      static_cast<bool>(options.scratch_allocator.release)) {
    fail(ErrorCode::invalid_argument,
         "RuntimeOptions::scratch_allocator needs both allocate and release, but has only one");
  }

  if (options.isolation && !std::isgreater(options.isolation->time_limit.count(), 0.0)) {
    fail(ErrorCode::invalid_argument, "the time limit of a compile is {} s, but must be positive",
         options.isolation->time_limit.count());
  }
}

}  // namespace

Settings resolve_settings(const RuntimeOptions& options) {
  check_options(options);
  Settings settings{
      .cache_dir = path_setting(options.cache_dir, "KILN_CACHE_DIR"),
      .cache_max_size = options.cache_max_size ? *options.cache_max_size : max_size_from_environment(),
      .prebuilt = prebuilt_setting(options.prebuilt),
      .on_miss =
          word_setting(options.on_miss, "KILN_ON_MISS", "compile", parse_on_miss, "compile, warn or error"),
      .record = options.record == fs::path() ? std::nullopt : path_setting(options.record, "KILN_RECORD"),
      .nvrtc = library_setting(options.nvrtc, "KILN_NVRTC"),
      .cublaslt = library_setting(options.cublaslt, "KILN_CUBLASLT"),
      .nccl = library_setting(options.nccl, "KILN_NCCL"),
      .cufile = library_setting(std::nullopt, "KILN_CUFILE"),
      .check = word_setting(options.check, "KILN_CHECK", "0", parse_flag, "1 or 0"),
      .log_level =
          word_setting(options.log_level, "KILN_LOG", "warn", parse_log_level, "error, warn, info or debug"),
      .device = options.device,
      .compile_jobs = options.compile_jobs > 0 ? options.compile_jobs : platform::usable_cores(),
      .isolation = options.isolation,
      .lock_wait = options.lock_wait,
      .scratch_allocator = options.scratch_allocator,
      .remote = remote_settings(options.remote),
  };

  // A worker's bare name is looked for beside the program and on PATH.
  if (settings.isolation) {
    const fs::path worker = path_in_option(settings.isolation->worker);
    settings.isolation->worker = worker.has_parent_path() ? pinned(worker, "Isolation::worker") : worker;
  }
  return settings;
}

}  // namespace kiln::detail
