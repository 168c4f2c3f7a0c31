#include <algorithm>
#include <filesystem>
#include <set>

#include <nlohmann/json.hpp>

#include <kiln/warm.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "compile/output/kernel_names.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "deploy/warm_list.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"
#include "platform/terminal.hpp"
#include "runtime/access.hpp"
#include "runtime/program_state.hpp"

namespace kiln::cli {
namespace {

ProgramOptions program_options(const CompileArguments& arguments) {
  ProgramOptions options{.flags = arguments.flags, .lto = !arguments.no_lto};
  std::ranges::transform(arguments.include_dirs, std::back_inserter(options.include_dirs), path_of);
  std::ranges::transform(arguments.link, std::back_inserter(options.link),
                         [](const std::string& it) { return Source::file(path_of(it)); });
  for (const std::string& define : arguments.defines) {
    const std::size_t equals = define.find('=');
    options.defines[define.substr(0, equals)] = equals == std::string::npos ? "1" : define.substr(equals + 1);
  }
  return options;
}

std::string resources_text(const std::string& target, const KernelInfo& kernel) {
  if (target.starts_with("compute_")) {
    return "PTX, to which the driver will give registers";
  }
  return formatted("{} registers, {} bytes shared, {} bytes stack, {} bytes spilled", kernel.registers,
                   kernel.shared_bytes, kernel.stack_bytes, kernel.spill_store_bytes);
}

void print_kernels(const CommonArguments& common, const WarmReport& report, bool lists_templates) {
  Json object = json_of(report);
  Json& kernels = object["kernels"] = Json::array();
  std::string text;
  std::set<std::string> templates;
  for (const WarmResult& result : report.results) {
    if (result.binary) {
      templates.insert(result.binary->templates.begin(), result.binary->templates.end());
    }
    for (const KernelInfo& kernel : result.kernels) {
      kernels.push_back({
          {"name", kernel.name},
          {"symbol", kernel.symbol},
          {"target", result.target},
          {"parameters", compile::parameter_types(kernel)},
          {"registers", kernel.registers},
          {"shared_bytes", kernel.shared_bytes},
          {"stack_bytes", kernel.stack_bytes},
          {"spill_store_bytes", kernel.spill_store_bytes},
          {"spill_load_bytes", kernel.spill_load_bytes},
      });
      text += formatted("{}\n  {}: {}\n", printable_line(compile::signature_text(kernel)), result.target,
                        resources_text(result.target, kernel));
    }
  }

  object["templates"] = templates;
  for (const std::string& heading : lists_templates ? templates : std::set<std::string>()) {
    text += formatted("{}\n  a template: name it with its arguments, as in --kernel \"{}<...>\"\n",
                      printable_line(heading), printable_line(heading.substr(heading.rfind(' ') + 1)));
  }
  print_result(common.json, object, text + summary_of(report));
}

/// Throws, before anything is compiled, if -o cannot be obeyed.
void check_output(const Program& program, const CompileArguments& arguments, WarmOptions options) {
  std::error_code absent;
  const detail::CompileInputs inputs = detail::Access::state(program).inputs("");
  for (const detail::CompileInputs& source : inputs.sources()) {
    for (const compile::SourceFile& file : source.tree().files) {
      if (std::filesystem::equivalent(path_of(file.origin), path_of(arguments.output), absent)) {
        fail(ErrorCode::invalid_argument, "-o {} would overwrite the source or a header of it",
             arguments.output);
      }
    }
  }
  if (const auto directory = platform::absolute_path(path_of(arguments.output)).parent_path();
      !std::filesystem::is_directory(directory, absent)) {
    fail(ErrorCode::invalid_argument, "-o {}: there is no directory {}", arguments.output,
         text_of(directory));
  }

  options.check_only = true;
  if (const std::size_t count = warm(program, arguments.kernels, options).results.size(); count != 1) {
    fail(ErrorCode::invalid_argument,
         "-o writes one binary, but this makes {}. Name one architecture, and at most one template "
         "instantiation",
         count);
  }
}

void write_output(const std::string& path, const Binary& binary) {
  if (platform::is_standard_output(path_of(path))) {
    print_binary(binary.image);
  } else if (const std::error_code error = platform::write_named_file(path_of(path), binary.image)) {
    fail(ErrorCode::system_failed, "cannot write {}: {}", path, error.message());
  }
}

}  // namespace

int run_compile(const CommonArguments& common, const CompileArguments& arguments) {
  Runtime runtime(common.runtime_options());
  const Program program = runtime.program(Source::file(path_of(arguments.file)), program_options(arguments));
  const WarmOptions options{.arch = common.arch, .driver = common.driver, .ptx = arguments.ptx};
  if (!arguments.output.empty()) {
    check_output(program, arguments, options);
  }

  // A source whose kernels are all templates has no binary to write, but they are worth listing.
  deploy::WarmList list(*detail::Access::state(runtime), options);
  list.add_program(detail::Access::state(program), arguments.kernels);
  if (arguments.output.empty()) {
    list.accept_templates();
  }

  const WarmReport report = list.run();
  for (const WarmResult& result : report.results) {
    if (result.binary && !result.binary->warnings.empty()) {
      print_message(trim(result.binary->warnings));
    }
  }
  print_errors(report);
  if (!arguments.output.empty() && report.complete()) {
    write_output(arguments.output, *report.results.front().binary);
  }

  print_kernels(common, report, arguments.kernels.empty());
  return report.complete() ? exit_done : exit_failed;
}

}  // namespace kiln::cli
