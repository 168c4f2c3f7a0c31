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
      given_(std::move(options)),
      options_(compile::user_options(given_.defines, given_.flags)) {
  for (std::filesystem::path& directory : given_.include_dirs) {
    if (directory.empty()) {
      fail(ErrorCode::invalid_argument,
           "an include directory is empty. For the working directory, write \".\"");
    }
    directory = platform::pin_path(directory);
  }

  for (const std::string& name : given_.together) {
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

Blueprint ProgramState::blueprint(const std::string& name) {
  std::vector<std::string> instantiations;
  if (together_.contains(name)) {
    instantiations = {together_.begin(), together_.end()};
  } else if (compile::needs_instantiation(name)) {
    instantiations = {name};
  }
  return {tree(), snapshot().digest, options_, std::move(instantiations)};
}

SharedBinary& ProgramState::hold(std::shared_ptr<SharedBinary> binary) {
  const std::scoped_lock lock(mutex_);
  return **binaries_.insert(std::move(binary)).first;
}

manifest::ProgramEntry ProgramState::entry() {
  manifest::ProgramEntry entry{.source = source_.path().generic_string(),
                               .defines = given_.defines,
                               .flags = given_.flags,
                               .together = {together_.begin(), together_.end()}};
  if (source_.kind() == Source::Kind::text) {
    entry.text = source_.contents();
  }
  for (const EmbeddedFile* const file : tree().embedded) {
    entry.files.emplace(file->path, file->text);
  }
  for (const std::filesystem::path& directory : given_.include_dirs) {
    entry.include_dirs.push_back(directory.generic_string());
  }
  return entry;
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
    compile::SourceTree tree = compile::read_source_tree(source_, given_.include_dirs);
    if (compile::wants_line_information(options_)) {
      tree.show_origins();
    }
    std::string digest = digest_of(tree);
    return Snapshot{std::move(tree), std::move(digest)};
  });
}

manifest::Document ProgramUse::describe() const {
  manifest::Document document{.programs = {program_->entry()}};
  manifest::ProgramEntry& entry = document.programs.front();
  entry.kernels = kernels_;
  if (kernels_.empty()) {
    entry.together.clear();  // which a manifest takes only beside kernels
  }
  return document;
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
