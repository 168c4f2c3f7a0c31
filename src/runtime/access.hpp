// The way from a public handle to its state.
#pragma once

#include <memory>

#include <kiln/program.hpp>
#include <kiln/runtime.hpp>

#include "runtime/background.hpp"
#include "runtime/runtime_state.hpp"
#include "runtime/variant_table.hpp"

namespace kiln {

struct Runtime::Parts {
  std::shared_ptr<detail::RuntimeState> state;
  detail::VariantTable variants;      ///< beside the state, not in it: its programs own the state too
  detail::BackgroundThreads threads;  ///< last, so that they end while the rest is still there
};

namespace detail {

struct Access {
  static const std::shared_ptr<RuntimeState>& state(Runtime& runtime) { return runtime.parts_->state; }
  static VariantTable& variants(Runtime& runtime) { return runtime.parts_->variants; }
  static BackgroundThreads& threads(Runtime& runtime) { return runtime.parts_->threads; }
  static ProgramState& state(const Program& program) { return *program.state_; }
  static const std::shared_ptr<ProgramState>& owner(const Program& program) { return program.state_; }
  static Program wrap(std::shared_ptr<ProgramState> state) { return Program(std::move(state)); }

  /// What an argument that can be given in several ways was given as.
  template <class Argument>
  static const auto& form(const Argument& argument) {
    return argument.form_;
  }
};

}  // namespace detail
}  // namespace kiln
