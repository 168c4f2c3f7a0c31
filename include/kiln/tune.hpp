// Choosing the fastest of a kernel's configurations by timing them, once for each model of GPU.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/kernel.hpp>
#include <kiln/program.hpp>

namespace kiln {

/// One way to compile and launch a kernel.
struct Candidate {
  std::map<std::string, std::string> defines = {};  ///< beside the program's own, or in their place
  std::vector<TemplateArgument> template_arguments = {};
  LaunchConfig launch = {};  ///< the tuner sets its stream
};

struct TuneOptions {
  /// Names what else decides the winner, such as "4096x4096". Problems of one name share a result.
  std::string problem = {};

  /// Their order does not matter, but any other change to them makes a new problem.
  std::vector<Candidate> candidates = {};

  StreamRef stream = {};

  /// Called before a candidate's first run, as to clear the output that another has left.
  std::function<void(const Candidate&)> prepare = {};

  /// Called when that run has finished. If it returns false, the candidate is out.
  std::function<bool(const Candidate&)> check = {};

  /// Time them even if a winner is remembered, and replace it.
  bool again = false;
};

/// What became of one candidate.
struct Trial {
  std::chrono::duration<double> time = {};  ///< of one run on the GPU
  std::string error = {};                   ///< why it is out, if it is
};

struct TuneResult {
  std::size_t index = 0;  ///< of the winner among the candidates
  Candidate candidate = {};
  std::chrono::duration<double> time = {};  ///< its own, when it won
  std::vector<Trial> trials = {};           ///< one for each candidate, or none if the winner was remembered
};

template <class Signature = void>
struct Tuned : TuneResult {
  Kernel<Signature> kernel;
};

namespace detail {

using KernelPointer = std::shared_ptr<KernelState>;
using RunCandidate = std::function<void(const KernelPointer&, const Candidate&)>;

/// Without a way to `run`, it only looks, and the kernel is null if nothing is remembered.
KILN_API std::pair<TuneResult, KernelPointer> tune(const Program& program, std::string_view name,
                                                   const Declared& declared, const TuneOptions& options,
                                                   const RunCandidate& run);

}  // namespace detail

/// Returns the fastest candidate for the kernel `name`. Unless that is remembered, it compiles them all in
/// parallel and times those that work, which a stream that is being captured does not allow.
///
/// `run(kernel, candidate)` queues the work in `candidate.launch.stream`, and is called many times. A
/// candidate is out if it does not compile, or if the driver or kiln refuses its launch.
template <class Signature = void, class Run>
Tuned<Signature> tune(const Program& program, std::string_view name, const TuneOptions& options, Run run) {
  auto [result, state] = detail::tune(program, name, detail::declared<Signature>(), options,
                                      [&](const detail::KernelPointer& it, const Candidate& candidate) {
                                        const Kernel<Signature> kernel(it);
                                        run(kernel, candidate);
                                      });
  return {std::move(result), Kernel<Signature>(std::move(state))};
}

/// The winner, if one is remembered. It compiles and times nothing.
template <class Signature = void>
std::optional<Tuned<Signature>> find_tuned(const Program& program, std::string_view name,
                                           const TuneOptions& options) {
  auto [result, state] = detail::tune(program, name, detail::declared<Signature>(), options, {});
  if (!state) {
    return std::nullopt;
  }
  return Tuned<Signature>{std::move(result), Kernel<Signature>(std::move(state))};
}

}  // namespace kiln
