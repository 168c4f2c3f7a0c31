#include "compile/link.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "compile/images.hpp"
#include "compile/options/flags.hpp"
#include "compile/output/compile_log.hpp"
#include "compile/output/cubin.hpp"
#include "compile/output/ptx.hpp"
#include "compile/output/symbols.hpp"
#include "compile/source/binary_input.hpp"
#include "compile/toolkit/device_runtime.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

bool is_image(const Object& object) {
  return binary_input_named(object.origin).has_value();
}

[[noreturn]] void fail_link(const Job& job, const std::string& raw_log) {
  std::string log(trim(raw_log));
  for (const std::string_view word : split(raw_log, "'\" \n")) {
    if (const auto name = demangle(std::string(word))) {
      log = replace_all(std::move(log), formatted("'{}'", word), formatted("'{}'", *name));
    }
  }

  std::vector<std::string> others;
  std::transform(job.objects.begin() + 1, job.objects.end(), std::back_inserter(others),
                 [](const Object& it) { return it.origin; });
  const bool may_lack_rdc = contains(log, "ndefined reference") && std::ranges::any_of(job.objects, is_image);
  throw CompileError(
      formatted("cannot link {}{}{}:\n{}{}", job.describe(), others.empty() ? "" : " with ",
                join(others, ", "), log,
                may_lack_rdc
                    ? "\nA binary takes part in a link only if it was built with -rdc=true, and for this GPU."
                    : ""),
      job.objects.front().origin, 0, log);
}

/// Throws if two cubins define the same symbol, on which nvJitLink 12.9 and 13.0 crash.
void require_one_definition(const Job& job) {
  std::map<std::string_view, const Object*> owners;
  for (const Object& object : job.objects) {
    for (const CubinSymbol& symbol :
         read_cubin_symbols(object.binary->image).value_or(std::vector<CubinSymbol>())) {
      if (symbol.is_exported && !owners.try_emplace(symbol.name, &object).second) {
        fail_link(job, formatted("'{}' is defined in both {} and {}", symbol.name,
                                 owners[symbol.name]->origin, object.origin));
      }
    }
  }
}

cuda::LinkOutput run_linker(const cuda::NvJitLink& linker, const Job& job, Output output) {
  cuda::LinkRequest request{{}, link_options(job.options, job.target)};
  for (const Object& object : job.objects) {
    const auto own_kind =
        makes_lto_object(job.options) ? cuda::LinkInput::lto_object : cuda::LinkInput::cubin;
    request.objects.push_back(
        {object.origin, object.binary->image, binary_input_named(object.origin).value_or(own_kind)});
  }
  if (output == Output::ptx) {
    request.options.emplace_back("-ptx");
  }

  cuda::LinkOutput linked = linker.link(request);
  if (!linked.accepted) {
    fail_link(job, linked.log);
  }
  return linked;
}

std::vector<KernelInfo> users_kernels_in(std::string_view cubin) {
  std::vector<KernelInfo> kernels = describe_cubin_kernels(cubin);
  std::erase_if(kernels, [](const KernelInfo& it) { return is_kernel_of_device_runtime(it.symbol); });
  return kernels;
}

/// Links with link-time optimisation. The objects have no PTX to read the kernels from, and one link gives
/// either PTX or a cubin, so a cubin takes two.
Binary link_optimising(const cuda::NvJitLink& linker, const Job& job) {
  std::vector<std::string> symbols;
  std::ranges::transform(job.objects.front().binary->kernels, std::back_inserter(symbols),
                         &KernelInfo::symbol);

  // A link with the device runtime gives no PTX.
  if (job.target.output == Output::cubin && std::ranges::any_of(job.objects, is_image)) {
    const cuda::LinkOutput linked = run_linker(linker, job, Output::cubin);
    return {linked.image, job.name_kernels(users_kernels_in(linked.image), linked.log, symbols),
            warnings_in(linked.log)};
  }

  const cuda::LinkOutput ptx = run_linker(linker, job, Output::ptx);
  const cuda::LinkOutput linked =
      job.target.output == Output::ptx ? ptx : run_linker(linker, job, Output::cubin);
  return {linked.image, job.name_kernels(read_ptx_kernels(ptx.image), linked.log, symbols),
          warnings_in(linked.log)};
}

/// Returns the kernels of a linked cubin that are not among the `known` ones, and so came from an image.
std::vector<KernelInfo> kernels_of_images(const Job& job, std::string_view cubin,
                                          const std::vector<KernelInfo>& known) {
  std::vector<KernelInfo> kernels = users_kernels_in(cubin);
  std::erase_if(kernels, [&](const KernelInfo& it) {
    return std::ranges::count(known, it.symbol, &KernelInfo::symbol) > 0;
  });

  // PTX also tells the kinds of the parameters.
  for (const Object& object : job.objects) {
    const bool is_ptx = binary_input_named(object.origin) == cuda::LinkInput::ptx;
    for (KernelInfo& in_ptx : read_ptx_kernels(is_ptx ? object.binary->image : "")) {
      if (const auto kernel = std::ranges::find(kernels, in_ptx.symbol, &KernelInfo::symbol);
          kernel != kernels.end()) {
        kernel->parameters = std::move(in_ptx.parameters);
      }
    }
  }
  return job.name_kernels(std::move(kernels), {}, {});
}

Binary link_cubins(const cuda::NvJitLink& linker, const Job& job) {
  if (job.target.output == Output::ptx) {
    fail(ErrorCode::unsupported_architecture, "cannot link {}: only link-time optimisation gives PTX",
         job.describe());
  }
  for (const Object& object : job.objects) {
    require_linkable(object, job.target);
  }
  require_one_definition(job);

  const cuda::LinkOutput linked = run_linker(linker, job, Output::cubin);
  Binary binary{linked.image, {}, warnings_in(linked.log)};
  for (const Object& object : job.objects) {
    for (const KernelInfo& kernel : object.binary->kernels) {
      if (&object == &job.objects.front() ||
          std::ranges::count(binary.kernels, kernel.symbol, &KernelInfo::symbol) == 0) {
        binary.kernels.push_back(kernel);
      }
    }
  }
  if (std::ranges::any_of(job.objects, is_image)) {
    std::ranges::move(kernels_of_images(job, linked.image, binary.kernels),
                      std::back_inserter(binary.kernels));
  }
  return binary;
}

}  // namespace

Binary link_objects(const cuda::NvJitLink& linker, const Job& job) {
  Binary binary = makes_lto_object(job.options) ? link_optimising(linker, job) : link_cubins(linker, job);
  for (const Object& object : job.objects) {
    binary.warnings += object.binary->warnings;
  }
  binary.templates = job.objects.front().binary->templates;
  return binary;
}

}  // namespace kiln::compile
