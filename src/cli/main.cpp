#include <exception>
#include <string>

#include <CLI/CLI.hpp>

#include <kiln/error.hpp>
#include <kiln/version.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace kiln::cli {
namespace {

void add_common_options(CLI::App& command, CommonArguments& common) {
  command.add_option("--cache-dir", common.cache_dir, "The cache (default: KILN_CACHE_DIR, else the user's)")
      ->type_name("DIR");
  command.add_flag("--json", common.json, "Print the result as one JSON object");
}

void add_build_options(CLI::App& command, CommonArguments& common) {
  add_common_options(command, common);
  command
      .add_option("--arch", common.arch,
                  "Such as 9.0, sm_100f, \"8.0;8.6+PTX\" or all (default: native, the GPUs present)")
      ->type_name("LIST")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join);
  command.add_option("-j,--jobs", common.jobs, "Compiles at once (default: one per core)")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
}

void add_compile_options(CLI::App& command, CompileArguments& arguments) {
  // Each takes exactly one value, even one that is bracketed, so that FILE may follow it.
  const auto add_repeatable = [&](const char* name, const char* type, std::vector<std::string>& values,
                                  const char* help) {
    command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
  };

  command.add_option("FILE", arguments.file, "The CUDA source")->required()->type_name("");
  add_repeatable("-k,--kernel", "NAME", arguments.kernels,
                 "Such as \"saxpy<float>\" (default: all but templates)");
  add_repeatable("-D,--define", "NAME[=VALUE]", arguments.defines, "Define a macro");
  add_repeatable("-I,--include", "DIR", arguments.include_dirs, "Look for headers here");
  add_repeatable("--flag", "FLAG", arguments.flags, "An NVRTC option, as in --flag=--use_fast_math");
  command.add_option("-o,--output", arguments.output, "Also write the binary here")->type_name("FILE");
  command.add_flag("--ptx", arguments.ptx, "Make PTX instead of a cubin");
}

bool is_wrong_usage(ErrorCode code) {
  return code == ErrorCode::invalid_argument || code == ErrorCode::unsupported_architecture;
}

int run(int argc, char** argv) {
  CommonArguments common;
  CompileArguments compile_arguments;
  WarmArguments warm_arguments;

  CLI::App app("Compiles, caches and checks CUDA kernels that ship as text.", "kiln");
  app.set_version_flag("--version", "kiln " + std::string(version()));
  app.require_subcommand(0, 1);

  CLI::App& doctor = *app.add_subcommand("doctor", "Check the GPUs, the driver, NVRTC and the cache");
  add_common_options(doctor, common);

  CLI::App& compile = *app.add_subcommand("compile", "Compile a source into the cache and show its kernels");
  add_compile_options(compile, compile_arguments);
  add_build_options(compile, common);

  CLI::App& warm = *app.add_subcommand("warm", "Fill the cache with common shapes of every operation");
  warm.add_flag("--check", warm_arguments.check, "Compile nothing, and fail if anything is missing");
  add_build_options(warm, common);

  CLI::App& ops = *app.add_subcommand("ops", "List the operations and their fields");
  add_common_options(ops, common);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_done : exit_usage;
  }

  if (doctor) {
    return run_doctor(common);
  }
  if (compile || warm) {
    try {
      return compile ? run_compile(common, compile_arguments) : run_warm(common, warm_arguments);
    } catch (const Error& error) {
      if (common.json) {
        print_refusal_as_json(error.what());
      }
      throw;
    }
  }
  if (ops) {
    return run_ops(common);
  }
  print_message(app.help());
  return exit_usage;
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  using namespace kiln::cli;
  try {
    const int status = run(argc, argv);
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
