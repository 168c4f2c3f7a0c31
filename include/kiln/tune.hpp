/// @file
/// Choosing the fastest of a kernel's configurations by timing them, once for each model of GPU.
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
  std::map<std::string, std::string> defines = {};  ///< add to the program's macros, or override them
  std::vector<TemplateArgument> template_arguments = {};
  LaunchConfig launch = {};  ///< the tuner sets its stream
  std::size_t index = 0;     ///< the tuner sets it to the candidate's place in the list
};

/// The candidates to time, and how to check them.
struct TuneOptions {
  /// Names whatever else decides the winner, such as "4096x4096". Problems with the same name share a result.
  std::string problem = {};

  /// The configurations to time. Their order does not matter, but any other change to them makes a new
  /// problem.
  std::vector<Candidate> candidates = {};

  StreamRef stream = {};

  /// kiln calls this before a candidate's first run. Use it to clear the output that the previous candidate
  /// wrote.
  std::function<void(const Candidate&)> prepare = {};

  /// kiln calls this when a candidate's first run has finished. If it returns false, the candidate is
  /// rejected.
  std::function<bool(const Candidate&)> check = {};

  /// Times the candidates even if a winner is stored, and replaces the stored winner.
  bool again = false;
};

/// The outcome for one candidate.
struct Trial {
  std::chrono::duration<double> time = {};  ///< of one run on the GPU
  std::string error = {};                   ///< why the candidate was rejected, if it was
};

/// The winner of a tuning, and the outcome for each candidate.
struct TuneResult {
  std::size_t index = 0;  ///< of the winner among the candidates
  Candidate candidate = {};
  std::chrono::duration<double> time = {};  ///< the winner's time when it won
  std::vector<Trial> trials = {};           ///< one for each candidate, or none for a stored winner
};

/// The result of a tuning, with the winner's kernel ready to launch.
template <class Signature = void>
struct Tuned : TuneResult {
  Kernel<Signature> kernel;
};

namespace detail {

using KernelPointer = std::shared_ptr<KernelState>;
using RunCandidate = std::function<void(const KernelPointer&, const Candidate&)>;

/// Implements `tune` and `find_tuned`. If `run` is empty it only looks for a stored winner, and returns a
/// null kernel if there is none.
KILN_API std::pair<TuneResult, KernelPointer> tune(const Program& program, std::string_view name,
                                                   const Declared& declared, const TuneOptions& options,
                                                   const RunCandidate& run);

}  // namespace detail

/// Returns the fastest candidate for the kernel `name`. Unless a winner is stored, it compiles all candidates
/// in parallel and times those that work. Timing is not possible while the stream is being captured.
///
/// `run(kernel, candidate)` queues the work in `candidate.launch.stream`, and is called many times. A
/// candidate is rejected if it does not compile, or if the driver or kiln refuses its launch.
template <class Signature = void, class Run>
Tuned<Signature> tune(const Program& program, std::string_view name, const TuneOptions& options, Run run) {
  auto [result, state] = detail::tune(program, name, detail::declared<Signature>(), options,
                                      [&](const detail::KernelPointer& it, const Candidate& candidate) {
                                        const Kernel<Signature> kernel(it);
                                        run(kernel, candidate);
                                      });
  return {std::move(result), Kernel<Signature>(std::move(state))};
}

/// Returns the stored winner, if there is one. It compiles and times nothing.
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
