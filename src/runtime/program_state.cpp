#include "runtime/program_state.hpp"

#include <utility>

#include "compile/options.hpp"
#include "core/fail.hpp"
#include "platform/files.hpp"
#include "runtime/binary_record.hpp"
#include "runtime/runtime_state.hpp"

namespace kiln {
namespace detail {

ProgramState::ProgramState(std::shared_ptr<RuntimeState> runtime, Source source, ProgramOptions options)
    : runtime_(std::move(runtime)),
      source_(std::move(source)),
      include_dirs_(std::move(options.include_dirs)),
      options_(compile::user_options(options.defines, options.flags)) {
  for (std::filesystem::path& directory : include_dirs_) {
    if (directory.empty()) {
      fail(ErrorCode::invalid_argument,
           "an include directory is empty. For the working directory, write \".\"");
    }
    directory = platform::pin_path(directory);
  }

  for (const std::string& name : options.together) {
    if (std::string normal = compile::normalise_kernel_name(name); compile::needs_instantiation(normal)) {
      together_.insert(std::move(normal));
    }
  }
}

KernelState& ProgramState::kernel(std::string_view name, const std::vector<Parameter>& declared) {
  const std::string normal = compile::normalise_kernel_name(name);
  const std::scoped_lock lock(mutex_);
  for (auto [known, end] = kernels_.equal_range(normal); known != end; ++known) {
    if (known->second.declared() == declared) {
      return known->second;
    }
  }
  return kernels_
      .emplace(std::piecewise_construct, std::tie(normal), std::forward_as_tuple(*this, normal, declared))
      ->second;
}

std::vector<std::string> ProgramState::instantiations_for(const std::string& name) const {
  if (together_.contains(name)) {
    return {together_.begin(), together_.end()};
  }
  return compile::needs_instantiation(name) ? std::vector{name} : std::vector<std::string>();
}

BinaryRequest ProgramState::request(compile::Compiler& compiler, const compile::Target& target,
                                    const std::string& name, std::function<void(const Binary&)> accept) {
  compile::Job job{tree(), options_, instantiations_for(name), target};
  cache::Key key = key_of(job, snapshot().digest, compiler.identity());
  return {compiler, std::move(job), std::move(key), std::move(accept)};
}

SharedBinary& ProgramState::acquire(const BinaryRequest& request) {
  std::shared_ptr<SharedBinary> binary = runtime_->binaries().get(request);
  const std::scoped_lock lock(mutex_);
  return **binaries_.insert(std::move(binary)).first;
}

void ProgramState::unload() {
  std::set<std::shared_ptr<SharedBinary>> released;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [name, kernel] : kernels_) {
      kernel.forget();
    }
    released.swap(binaries_);
  }
  runtime_->binaries().drop_unshared(released);
}

const ProgramState::Snapshot& ProgramState::snapshot() {
  return snapshot_.get([&] {
    compile::SourceTree tree = compile::read_source_tree(source_, include_dirs_);
    if (compile::wants_line_information(options_)) {
      tree.show_origins();
    }
    std::string digest = digest_of(tree);
    return Snapshot{std::move(tree), std::move(digest)};
  });
}

}  // namespace detail

Program::Program(std::shared_ptr<detail::ProgramState> state) : state_(std::move(state)) {}

void Program::unload() const {
  state_->unload();
}

std::shared_ptr<detail::KernelState> Program::declare(std::string_view name,
                                                      const std::vector<Parameter>& parameters) const {
  return {state_, &state_->kernel(name, parameters)};  // shares ownership of the program
}

}  // namespace kiln
