#include "compile/compiler.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "compile/compile_log.hpp"
#include "compile/kernel_names.hpp"
#include "compile/options.hpp"
#include "compile/ptx_kernels.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "platform/process.hpp"

namespace kiln::compile {
namespace {

[[noreturn]] void fail_rejected(const Job& job, const std::string& raw_log, bool has_toolkit) {
  const std::string log = job.tree.with_origins(warnings_in(raw_log));
  const std::string& source = job.tree.files.front().origin;
  const ErrorPlace place = first_error(log).value_or(ErrorPlace{source, 0});
  if (place.file == name_expression_file) {
    fail_unknown_kernel(join(job.instantiations, "' or '"), job.tree, {}, trim(log));
  }

  const std::string_view advice = !has_toolkit && contains(log, "open source file")
                                      ? "\nThis NVRTC has no toolkit headers beside it. Install them, as "
                                        "with the wheel nvidia-cuda-runtime"
                                      : "";
  throw CompileError(formatted("cannot compile {}:\n{}{}", job.describe(), trim(log), advice), place.file,
                     place.line, log);
}

std::vector<KernelInfo> describe_kernels(const Job& job, const cuda::NvrtcOutput& output) {
  std::vector<KernelInfo> found = read_ptx_kernels(output.ptx);
  add_resources(found, output.log);
  const std::vector<KernelDeclaration> declarations = declarations_in(job.tree);
  for (KernelInfo& kernel : found) {
    add_names(kernel, declarations);
  }
  std::ranges::sort(found, {}, [](const KernelInfo& kernel) { return std::tie(kernel.name, kernel.symbol); });

  // An instantiation goes by the name that it was asked for by, which typedefs and defaults may set apart
  // from the demangled one.
  std::vector<KernelInfo> kernels;
  for (std::size_t i = 0; i < output.symbols.size(); ++i) {
    const auto kernel = std::ranges::find(found, output.symbols[i], &KernelInfo::symbol);
    if (kernel != found.end()) {
      kernels.push_back(*kernel);
      kernels.back().name = job.instantiations[i];
    }
  }
  for (KernelInfo& kernel : found) {
    if (std::ranges::find(output.symbols, kernel.symbol) == output.symbols.end()) {
      kernels.push_back(std::move(kernel));
    }
  }
  return kernels;
}

}  // namespace

std::string Job::describe() const {
  const std::string named = instantiations.empty() ? "" : " (" + join(instantiations, ", ") + ")";
  return tree.files.front().origin + named + " for " + target.name();
}

Compiler::Compiler(cuda::NvrtcFiles files) : files_(std::move(files)) {}

std::string Compiler::identity() const {
  return formatted("cuda-{}-{}", files_.version.text(), files_.build_id);
}

std::optional<Version> Compiler::version_in(std::string_view identity) {
  const std::vector<std::string_view> parts = split(identity, "-");
  return parts.size() == 3 ? Version::parse(parts[1]) : std::nullopt;
}

CompilerSupport Compiler::support(std::optional<Capability> wanted) {
  CompilerSupport known = known_support(files_.version);
  if (!is_newer_than_known(files_.version) || (wanted && known.has({*wanted}))) {
    return known;
  }
  return {files_.version, cuda::supported_capabilities(library())};
}

std::string Compiler::toolkit_version_for(const SourceTree& tree) {
  const cuda::ToolkitHeaders* const toolkit = toolkit_for(tree);
  return toolkit != nullptr ? toolkit->version.text() : "";
}

Binary Compiler::compile(const Job& job) {
  // NVRTC recurses on its caller's stack: 1 MiB is too little for a template 190 deep. Pages that it does
  // not touch cost nothing.
  constexpr std::size_t stack_bytes = std::size_t{32} << 20U;
  Binary binary;
  platform::run_on_own_stack(stack_bytes, [&] { binary = compile_here(job); });
  return binary;
}

Binary Compiler::compile_here(const Job& job) {
  cuda::NvrtcRequest request;
  for (const SourceFile& file : job.tree.files) {
    request.headers.push_back({file.name.c_str(), file.text.c_str()});
  }
  request.source = request.headers.front();  // it stays a header too, since one may include it
  request.name_expressions = job.instantiations;
  request.options = own_options(job.target, files_.version);
  request.options.insert(request.options.end(), job.options.begin(), job.options.end());
  const cuda::ToolkitHeaders* const toolkit = toolkit_for(job.tree);
  if (toolkit != nullptr) {
    for (const std::filesystem::path& directory : toolkit->directories) {
      request.options.push_back("--include-path=" + directory.string());
    }
  }

  cuda::NvrtcOutput output = cuda::run_nvrtc(library(), request);
  if (!output.accepted) {
    fail_rejected(job, output.log, toolkit != nullptr);
  }

  Binary binary;
  binary.kernels = describe_kernels(job, output);
  binary.warnings = replace_all(warnings_in(output.log), tree_root, "");
  binary.image = std::move(job.target.output == Output::ptx ? output.ptx : output.cubin);
  return binary;
}

const cuda::NvrtcFunctions& Compiler::library() {
  return library_.get([&] { return cuda::load_nvrtc(files_); });
}

const cuda::ToolkitHeaders* Compiler::toolkit_for(const SourceTree& tree) {
  if (!tree.needs_toolkit) {
    return nullptr;
  }
  const auto& toolkit = toolkit_.get([&] { return cuda::find_toolkit_headers(files_); });
  return toolkit ? &*toolkit : nullptr;
}

void fail_unknown_kernel(std::string_view name, const SourceTree& tree,
                         const std::vector<KernelInfo>& compiled, std::string_view detail) {
  std::set<std::string> names;
  for (const KernelInfo& kernel : compiled) {
    names.insert(kernel.name);
  }
  for (const KernelDeclaration& declaration : declarations_in(tree)) {
    if (declaration.is_template) {
      names.insert(declaration.name + "<...>");
    } else if (!detail.empty()) {
      names.insert(declaration.name);
    }
  }

  const std::string wanted = name.empty() ? "that is not a template" : formatted("'{}'", name);
  const std::string offered =
      names.empty() ? "It has none at all" : "It has: " + join({names.begin(), names.end()}, ", ");
  fail(ErrorCode::unknown_kernel, "{} has no kernel {}. {}{}{}", tree.files.front().origin, wanted, offered,
       detail.empty() ? "" : "\nThe compiler said:\n", detail);
}

}  // namespace kiln::compile
