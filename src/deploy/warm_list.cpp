#include "deploy/warm_list.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <utility>

#include "compile/options.hpp"
#include "core/fail.hpp"
#include "runtime/signature.hpp"

namespace kiln::deploy {
namespace {

std::vector<KernelInfo> select_kernels(const Binary& binary, const std::vector<std::string>& names,
                                       const compile::SourceTree& tree) {
  if (names.front().empty()) {
    if (binary.kernels.empty()) {
      compile::fail_unknown_kernel("", tree, {});
    }
    return binary.kernels;
  }

  std::vector<KernelInfo> selected;
  for (const std::string& name : names) {
    for (const KernelInfo* const kernel : detail::find_kernels(binary, name, tree)) {
      selected.push_back(*kernel);
    }
  }
  return selected;
}

}  // namespace

WarmList::WarmList(detail::RuntimeState& runtime, WarmOptions options)
    : runtime_(runtime),
      options_(std::move(options)),
      destinations_(resolve_destinations(runtime, options_)) {}

void WarmList::add_program(detail::ProgramState& program, const std::vector<std::string>& kernels) {
  const std::string& source = program.tree().files.front().origin;
  for (const Destination& destination : destinations_.list) {
    if (kernels.empty()) {
      add(program, destination.target, "", source);
    }
    for (const std::string& kernel : kernels) {
      const std::string normal = compile::normalise_kernel_name(kernel);
      add(program, destination.target, normal,
          compile::needs_instantiation(normal) ? formatted("{} {}", source, normal) : source);
    }
  }
}

void WarmList::add_operation(Runtime& runtime, const ops::Operation& operation,
                             const ops::FieldLists& problems) {
  for (const Destination& destination : destinations_.list) {
    for (const ops::Problem& problem : ops::Problem::expand(operation.fields, problems)) {
      const std::vector<ops::Recipe> recipes = operation.kernels(problem, destination.gpu);
      for (std::size_t i = 0; i < recipes.size(); ++i) {
        add(ops::shipped_program(runtime, recipes[i].file), destination.target,
            compile::normalise_kernel_name(recipes[i].kernel),
            formatted("{} {} (variant {} of {})", operation.name, problem.text(), i + 1, recipes.size()));
      }
    }
  }
}

WarmReport WarmList::run() const {
  WarmReport report{std::vector<WarmResult>(tasks_.size())};
  std::atomic<std::size_t> next = 0;
  std::mutex progress_mutex;
  std::size_t done = 0;

  const auto work = [&] {
    for (std::size_t i = next++; i < tasks_.size(); i = next++) {
      report.results[i] = perform(tasks_[i]);
      const std::scoped_lock lock(progress_mutex);
      if (options_.on_progress) {
        options_.on_progress(report.results[i], ++done, tasks_.size());
      }
    }
  };

  std::vector<std::future<void>> workers;
  while (workers.size() <
         std::min(tasks_.size(), static_cast<std::size_t>(runtime_.settings().compile_jobs))) {
    workers.push_back(std::async(std::launch::async, work));
  }
  for (std::future<void>& worker : workers) {
    worker.get();
  }
  return report;
}

void WarmList::add(detail::ProgramState& program, const compile::Target& target, const std::string& kernel,
                   std::string name) {
  const std::string key = program.request(destinations_.compiler, target, kernel, {}).key.path();
  const auto [entry, is_new] = task_of_key_.try_emplace(key, tasks_.size());
  if (is_new) {
    tasks_.push_back({&program, target, {}, std::move(name)});
  }

  std::vector<std::string>& kernels = tasks_[entry->second].kernels;
  if (std::ranges::find(kernels, kernel) == kernels.end()) {
    kernels.push_back(kernel);
  }
}

WarmResult WarmList::perform(const Task& task) const {
  WarmResult result;
  result.name = task.name;
  result.target = task.target.name();

  try {
    std::vector<KernelInfo> kernels;
    const auto accept = [&](const Binary& binary) {
      kernels = select_kernels(binary, task.kernels, task.program->tree());
    };
    auto [outcome, binary] = runtime_.binaries().warm(
        task.program->request(destinations_.compiler, task.target, task.kernels.front(), accept),
        !options_.check);
    result.outcome = outcome;
    result.binary = std::move(binary);
    result.kernels = std::move(kernels);
  } catch (const Error& error) {
    result.error = error.what();
    result.exception = std::current_exception();
  }
  return result;
}

}  // namespace kiln::deploy
