#include <exception>
#include <functional>
#include <map>
#include <sstream>
#include <string>

#include <CLI/CLI.hpp>

#include <kiln/error.hpp>
#include <kiln/version.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/size.hpp"
#include "core/text.hpp"
#include "jit/worker_protocol.hpp"
#include "jit/workers.hpp"
#include "platform/environment.hpp"
#include "platform/paths.hpp"
#include "platform/terminal.hpp"

namespace kiln::cli {
namespace {

/// Refuses an empty value, as an unset variable in a script must not send `clear` to the user's own cache, or
/// turn a check off.
std::string not_empty(const std::string& text) {
  return text.empty() ? "it is empty" : "";
}

/// Expands a path, because shells leave a `~` as it is in quotes, and in `--option=~/x` or `-I~/x`.
std::string expand_path(const std::string& text) {
  return text_of(platform::expand_path(text));
}

/// Expands a path, and refuses one that would make a folder called `~nobody` or `$UNSET`.
std::string expand_path_to_write(const std::string& text) {
  const std::filesystem::path path = platform::expand_path(text);
  if (path.empty()) {
    throw CLI::ValidationError("it is empty");
  }
  if (platform::starts_unexpanded(path)) {
    throw CLI::ValidationError(text +
                               " starts with a home directory or a variable that is not known. If that is "
                               "its name, put ./ before it");
  }
  return text_of(path);
}

void add_common_options(CLI::App& command, CommonArguments& common) {
  command.add_option("--cache-dir", common.cache_dir, "The cache (default: KILN_CACHE_DIR, else the user's)")
      ->transform(expand_path_to_write)
      ->type_name("DIR");
  command.add_flag("--json", common.json, "Print the result as one JSON object");
}

void add_build_options(CLI::App& command, CommonArguments& common) {
  command
      .add_option("--arch", common.arch,
                  "Such as 9.0, sm_100f, \"8.0;8.6+PTX\" or all (default: native, the GPUs present)")
      ->type_name("LIST")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join);
  command.add_option("-j,--jobs", common.jobs, "Compiles at once (default: one per core)")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
  command
      .add_option("--driver", common.driver,
                  "Refuse what this driver could not load, as in 12.4 or 550.54.15")
      ->check(not_empty)
      ->type_name("VERSION");
  command.add_option("--timeout", common.timeout, "Stop a compile that takes longer (default: 300)")
      ->type_name("SECONDS");
  command.add_option("--memory-limit", common.memory_limit, "Of each compile; 0 for none (default: 8GiB)")
      ->type_name("SIZE");
}

void add_compile_options(CLI::App& command, CompileArguments& arguments) {
  // Each of these options takes exactly one value, even one that is bracketed, so that FILE may follow it.
  const auto add_repeatable = [&](const char* name, const char* type, std::vector<std::string>& values,
                                  const char* help) {
    return command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
  };

  command.add_option("FILE", arguments.file, "The CUDA source")
      ->required()
      ->transform(expand_path)
      ->type_name("");
  add_repeatable("-k,--kernel", "NAME", arguments.kernels,
                 "Such as \"saxpy<float>\" (default: all but templates)");
  add_repeatable("-D,--define", "NAME[=VALUE]", arguments.defines, "Define a macro");
  add_repeatable("-I,--include", "DIR", arguments.include_dirs, "Look for headers here")
      ->transform(expand_path);
  add_repeatable("--flag", "FLAG", arguments.flags, "One of nvcc's, as in --flag=--use_fast_math");
  add_repeatable("--link", "FILE", arguments.link, "Compile this source too, and link it")
      ->transform(expand_path);
  command.add_flag("--no-lto", arguments.no_lto, "Link without optimising across the sources");
  command.add_option("-o,--output", arguments.output, "Also write the binary here")
      ->transform(expand_path_to_write)
      ->type_name("FILE");
  command.add_flag("--ptx", arguments.ptx, "Make PTX instead of a cubin");
}

bool is_wrong_usage(ErrorCode code) {
  return code == ErrorCode::invalid_argument || code == ErrorCode::unsupported_architecture;
}

/// Holds the commands with their options, and runs the one that was typed.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "kiln " + std::string(version()));
    app_.require_subcommand(0, 1);
    add(app_, "doctor", "Check the GPUs, the driver, NVRTC and the cache",
        [this] { return run_doctor(common_); });
    add_building_commands();
    add(app_, "ops", "List the operations and their manifest fields", [this] { return run_ops(common_); });
    add_cache_commands();
    add_key_commands();
  }

  int run(const std::vector<std::string>& arguments) {
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));  // CLI11 reads from the back.
    } catch (const CLI::ParseError& error) {
      return print_help_or_mistake(error);
    }

    for (const auto& [command, action] : actions_) {
      if (command->parsed()) {
        return action();
      }
    }
    print_message(app_.help());
    return exit_usage;
  }

 private:
  /// CLI11 reports --help and --version as errors too. Its messages quote what was typed.
  int print_help_or_mistake(const CLI::ParseError& error) {
    std::ostringstream text;
    if (app_.exit(error, text, text) == 0) {
      print_result(trim(text.str()));
      return exit_done;
    }
    print_message(trim(text.str()));
    return exit_usage;
  }

  CLI::App& add(CLI::App& parent, const char* name, const char* help, std::function<int()> action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    add_common_options(command, common_);
    actions_[&command] = std::move(action);
    return command;
  }

  /// Adds a command that compiles. With --json, it prints its object even when it is refused.
  CLI::App& add_building(const char* name, const char* help, std::function<int()> action) {
    CLI::App& command = add(app_, name, help, [this, action = std::move(action)] {
      try {
        return action();
      } catch (const Error& error) {
        if (common_.json) {
          print_refusal_as_json(error.what());
        }
        throw;
      }
    });
    add_build_options(command, common_);
    return command;
  }

  void add_building_commands() {
    add_compile_options(add_building("compile", "Compile a source into the cache and show its kernels",
                                     [this] { return run_compile(common_, compile_); }),
                        compile_);

    CLI::App& warm =
        add_building("warm", "Fill the cache from manifests", [this] { return run_warm(common_, warm_); });
    warm.add_option("MANIFEST", warm_.manifests,
                    "- reads standard input (default: common shapes of every operation)")
        ->transform(expand_path)
        ->type_name("");
    CLI::Option* const check =
        warm.add_flag("--check", warm_.check, "Compile nothing, and fail if anything is missing");
    warm.add_flag("--remote", warm_.remote, "Check the server of KILN_REMOTE")->needs(check);
    warm.add_flag("--push", warm_.push, "Also sign each binary and upload it to KILN_REMOTE")
        ->excludes(check);
  }

  void add_key_commands() {
    CLI::App& key =
        *app_.add_subcommand("key", "Make the keys that sign a remote cache")->require_subcommand(1);
    add(key, "generate", "Write a secret key to NAME.key, and print the public one",
        [this] { return run_key_generate(common_, key_); })
        .add_option("NAME", key_, "Such as ci-2027")
        ->required()
        ->transform(expand_path_to_write)
        ->type_name("");
    add(key, "show", "Print the public key of a secret one", [this] { return run_key_show(common_, key_); })
        .add_option("FILE", key_, "The file of the secret key")
        ->required()
        ->transform(expand_path)
        ->type_name("");
  }

  void add_cache_commands() {
    CLI::App& cache = *app_.add_subcommand("cache", "Inspect and maintain a cache")->require_subcommand(1);
    add_common_options(cache, common_);
    add(cache, "stats", "Count the entries and their bytes", [this] { return run_cache_stats(common_); });
    add(cache, "list", "List the entries, the last used first", [this] { return run_cache_list(common_); });
    add(cache, "verify", "Check every entry, and fail if one is damaged", [this] {
      return run_cache_verify(common_, remove_);
    }).add_flag("--remove", remove_, "Remove the damaged entries");

    CLI::App& prune = add(cache, "prune", "Remove the entries that were used least recently",
                          [this] { return run_cache_prune(common_, prune_); });
    prune
        .add_option("--max-size", prune_.max_size, "Keep this much (default: KILN_CACHE_MAX_SIZE, else 4GiB)")
        ->check(not_empty)
        ->type_name("SIZE");
    prune.add_option("--unused-for", prune_.unused_days, "Also remove all that were not used for so long")
        ->check(not_empty)
        ->type_name("DAYS");
    add(cache, "clear", "Remove every binary", [this] {
      return run_cache_clear(common_, tuning_);
    }).add_flag("--tuning", tuning_, "Remove the tuning results instead");
  }

  CommonArguments common_;
  CompileArguments compile_;
  WarmArguments warm_;
  PruneArguments prune_;
  std::string key_;
  bool remove_ = false;
  bool tuning_ = false;
  CLI::App app_{"Compiles, caches and checks CUDA kernels that ship as text.", "kiln"};
  std::map<const CLI::App*, std::function<int()>> actions_;
};

}  // namespace

RuntimeOptions CommonArguments::runtime_options() const {
  return {.cache_dir = path_of(cache_dir),
          .record = "",
          .compile_jobs = jobs,
          .isolation =
              Isolation{platform::program_file().value_or("kiln"), std::chrono::duration<double>(timeout),
                        parse_size(memory_limit, "--memory-limit")}};
}

}  // namespace kiln::cli

int main(int argc, char** argv) {
  using namespace kiln::cli;
  try {
    const std::vector<std::string> arguments = kiln::platform::program_arguments(argc, argv);
    if (arguments.size() == 1 && arguments.front() == kiln::detail::worker_argument) {
      kiln::detail::serve_compiles();
    }

    const kiln::platform::RawStreams streams;
    const int status = CommandLine().run(arguments);
    flush_results();
    return status;
  } catch (const kiln::Error& error) {
    print_error(error.what());
    return is_wrong_usage(error.code()) ? exit_usage : exit_failed;
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_failed;
  }
}
