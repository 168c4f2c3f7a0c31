#include "deploy/required_binaries.hpp"

#include <algorithm>

#include "compile/output/kernel_names.hpp"
#include "define/operation_state.hpp"
#include "device/signature.hpp"
#include "platform/paths.hpp"
#include "runtime/access.hpp"

namespace kiln::deploy {

void RequiredBinary::add_kernel(const std::string& kernel) {
  if (known_kernels_.insert(kernel).second) {
    kernels_.push_back(kernel);
  }
}

void RequiredBinary::join(detail::RemoteBatch& batch) {
  batch_ = &batch;
  batch.add([program = program_, kernel = kernels_.front()] { return program->inputs(kernel); });
}

RequiredBinary::Result RequiredBinary::get(detail::BinaryCache& cache,
                                           const detail::CachePolicy& policy) const {
  Result result;
  const auto validate = [&](const Binary& binary) { result.kernels = kernels_in(binary); };
  result.found = cache.get({inputs(), *gpu_target_, *this, policy, validate, batch_});
  return result;
}

std::vector<const KernelInfo*> RequiredBinary::kernels_in(const Binary& binary) const {
  std::vector<const KernelInfo*> selected;
  for (const std::string& name : kernels_) {
    if (!name.empty()) {
      std::ranges::copy(detail::find_kernels(binary, name, [&] { return &program_->tree(); }),
                        std::back_inserter(selected));
    } else if (binary.kernels.empty() && (binary.templates.empty() || !accepts_templates_)) {
      compile::fail_unknown_kernel("", program_->tree(), binary);
    }
  }

  if (wants_all_plain()) {
    selected.clear();
    std::ranges::transform(binary.kernels, std::back_inserter(selected),
                           [](const KernelInfo& it) { return &it; });
  }
  return selected;
}

manifest::Document RequiredBinary::describe() const {
  if (problem_) {
    return {.ops = {ops::entry_of(*problem_->operation, problem_->problem)}};
  }
  return detail::ProgramEntrySource(*program_, wants_all_plain() ? std::vector<std::string>() : kernels_)
      .describe();
}

void RequiredBinaries::add_program(detail::ProgramState& program, const std::vector<std::string>& kernels) {
  for (const detail::GpuTarget& gpu_target : gpu_targets_) {
    add_kernels(program, gpu_target, kernels);
  }
}

void RequiredBinaries::add_operation(Runtime& runtime, const ops::Operation& operation,
                                     const ops::FieldLists& problems) {
  for (const ops::FieldValues& problem : ops::expand_problems(operation, problems)) {
    add_problem(runtime, {&operation, problem});
  }
}

void RequiredBinaries::add_manifest(Runtime& runtime, const Manifest& manifest) {
  const ResolvedManifest& resolved = ResolvedManifest::of(manifests_.emplace_back(manifest));
  for (const ListedProgram& listed : resolved.programs) {
    detail::ProgramState& program =
        programs_.emplace_back(detail::Access::state(runtime), listed.source, listed.options, reader_);
    for (const detail::GpuTarget& gpu_target : gpu_targets_) {
      try {
        if (listed.is_for(gpu_target.gpu)) {
          add_kernels(program, gpu_target, listed.kernels);
        }
      } catch (const Error&) {
        const std::string path = text_of(listed.source.path());
        add({program, gpu_target, {}, path}, "", path);
      }
    }
  }

  for (const ListedProblem& listed : resolved.problems) {
    add_problem(runtime, listed);
  }
}

void RequiredBinaries::add_kernels(detail::ProgramState& program, const detail::GpuTarget& gpu_target,
                                   const std::vector<std::string>& kernels) {
  const std::string source = compile::origin_of(program.source());
  if (kernels.empty()) {
    add({program, gpu_target, {}, source}, "", program.inputs("").hash);
  }

  // Kernels that are compiled together have one key, which names them all, so it is worked out only once.
  std::string shared_hash;
  for (const std::string& given : kernels) {
    const std::string kernel = compile::normalise_kernel_name(given);
    if (shared_hash.empty() && program.is_together(kernel)) {
      shared_hash = program.inputs(kernel).hash;
    }
    const std::string name =
        compile::needs_instantiation(kernel) ? formatted("{} {}", source, kernel) : source;
    add({program, gpu_target, {}, name}, kernel,
        program.is_together(kernel) ? shared_hash : program.inputs(kernel).hash);
  }
}

void RequiredBinaries::add_problem(Runtime& runtime, const ListedProblem& listed) {
  const std::string name = name_of(ops::entry_of(*listed.operation, listed.problem));
  for (const detail::GpuTarget& gpu_target : gpu_targets_) {
    const ops::Gpu gpu{
        .major = gpu_target.gpu.major,
        .minor = gpu_target.gpu.minor,
        .is_baseline = gpu_target.is_exact && gpu_target.target.features == compile::FeatureSet::baseline};
    const std::vector<ops::KernelName> kernels = ops::kernels_of(*listed.operation, listed.problem, gpu);
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      detail::ProgramState& program = detail::OperationState::of(runtime).program(kernels[i].file());
      const std::string kernel = compile::normalise_kernel_name(kernels[i].text());
      add({program, gpu_target, listed, formatted("{} (variant {} of {})", name, i + 1, kernels.size())},
          kernel, program.inputs(kernel).hash);
    }
  }
}

void RequiredBinaries::add(RequiredBinary required, const std::string& kernel, const std::string& hash) {
  const auto [entry, is_new] =
      index_.try_emplace({required.gpu_target().target.name(), hash}, binaries_.size());
  if (is_new) {
    binaries_.push_back(std::move(required));
  }
  RequiredBinary& known = binaries_[entry->second];
  known.add_kernel(kernel);
  if (is_new) {
    known.join(batches_.try_emplace(&known.gpu_target(), known.gpu_target()).first->second);
  }
}

}  // namespace kiln::deploy
