#include <algorithm>
#include <numeric>
#include <set>

#include <kiln/tune.hpp>

#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "device/launch.hpp"
#include "jit/binary_record.hpp"
#include "runtime/access.hpp"
#include "runtime/program_state.hpp"
#include "tuning/timing.hpp"

namespace kiln::detail {
namespace {

/// Returns a name such as "transpose<32> TILE=4, grid 8x8x1, block 32x8x1", which is part of a stored key.
std::string name_of_candidate(const std::string& kernel, const Candidate& candidate) {
  const auto shape = [](std::string_view what, const Dim3& size) {
    return formatted(", {} {}x{}x{}", what, size.x, size.y, size.z);
  };
  const LaunchConfig& launch = candidate.launch;

  std::string name = kernel;
  for (const auto& [macro, value] : candidate.defines) {
    name += formatted(" {}={}", macro, value);
  }
  name += shape("grid", launch.grid) + shape("block", launch.block);
  name += uses_clusters(launch) ? shape("cluster", launch.cluster) : "";
  name += launch.shared_bytes > 0 ? formatted(", {} bytes shared", launch.shared_bytes) : "";
  return name + (launch.early_start ? ", early start" : "") + (launch.cooperative ? ", cooperative" : "");
}

/// Digests the user's texts and options. Unlike a binary's key it leaves out kiln's, so results outlast an
/// upgrade.
std::string digest_of_own_texts(const CompileInputs& inputs) {
  ByteWriter writer;
  writer.strings(inputs.options);
  for (const CompileInputs& source : inputs.sources()) {
    for (const compile::SourceFile& file : source.tree().files) {
      if (!file.is_standard()) {
        writer.string(digest(*file.text));
      }
    }

    // The empty forwarding headers hold the answers of each `__has_include(MACRO)`.
    for (const auto& [name, text] : source.tree().forwarding_headers) {
      if (text.empty()) {
        writer.string(name);
      }
    }
  }
  return digest(writer.bytes());
}

/// Implements one call of `kiln::tune` or `kiln::find_tuned`.
class Tuning {
 public:
  Tuning(const std::shared_ptr<ProgramState>& program, std::string_view name, const Declared& declared,
         const TuneOptions& options)
      : runtime_(program->runtime()), options_(options), scope_(runtime_.gpus(), options.stream) {
    if (options.candidates.empty()) {
      fail(ErrorCode::invalid_argument, "{} cannot be tuned without candidates", name);
    }

    std::set<std::string> identities;
    for (Candidate candidate : options.candidates) {
      candidate.launch.stream = options.stream;
      candidate.index = kernels_.size();
      ProgramState& variant = program->with(candidate.defines);
      const KernelPointer kernel(
          program, &variant.kernel(instantiation(name, candidate.template_arguments), declared));
      kernels_.push_back({name_of_candidate(kernel->name(), candidate), candidate, kernel});
      identities.insert(digest_of_own_texts(variant.inputs(kernel->name())) + kernels_.back().name);
    }

    ByteWriter key_inputs;
    key_inputs.string(options.problem);
    key_inputs.strings({identities.begin(), identities.end()});
    const DeviceInfo gpu = runtime_.gpus().describe(scope_.device());
    key_ = tuning_key(gpu, key_inputs.bytes());
    result_ = {gpu.name, formatted("{} of {}", name, Provenance::of(program->inputs("")).files.front()),
               options.problem};
  }

  /// Returns the stored winner, or a null kernel if there is none.
  std::pair<TuneResult, KernelPointer> remembered() {
    const auto result = runtime_.tuning_results().find(key_);
    const auto winner =
        result ? std::ranges::find(kernels_, result->winner, &CandidateKernel::name) : kernels_.end();
    if (!result || winner == kernels_.end()) {
      return {};
    }
    return {{winner->candidate.index, winner->candidate, result->time}, winner->kernel};
  }

  std::pair<TuneResult, KernelPointer> measure(const RunCandidate& run) {
    require_no_capture();
    std::vector<TimedCandidate> timed;
    for (const CandidateKernel& it : kernels_) {
      timed.push_back({.name = it.name,
                       .queue = [&] { run(it.kernel, it.candidate); },
                       .prepare = [&] { options_.prepare ? options_.prepare(it.candidate) : void(); },
                       .check = [&] { return !options_.check || options_.check(it.candidate); }});
    }
    load_all(timed);

    const std::scoped_lock alone(runtime_.tuning_results().timing_mutex());
    if (auto known = remembered(); known.second && !options_.again) {
      return known;  // Another thread has just tuned the same problem.
    }
    time_candidates(scope_, timed);
    return store_winner(timed);
  }

 private:
  struct CandidateKernel {
    std::string name;
    Candidate candidate;
    KernelPointer kernel;
  };

  void require_no_capture() const {
    if (scope_.is_capturing()) {
      fail(ErrorCode::tuning_failed,
           "{} cannot be timed while its stream is being captured into a graph. Tune it before the capture",
           result_.subject);
    }
  }

  void load_all(std::vector<TimedCandidate>& timed) const {
    std::vector<std::size_t> indices(timed.size());
    std::iota(indices.begin(), indices.end(), 0);
    leftovers_of(indices, runtime_.settings().compile_jobs, [&](std::size_t i) {
      run_or_disqualify(timed[i], [&] { kernels_[i].kernel->load({runtime_.gpus(), scope_.context()}); });
      return true;
    });
  }

  std::pair<TuneResult, KernelPointer> store_winner(const std::vector<TimedCandidate>& timed) {
    std::vector<Trial> trials;
    std::ranges::transform(timed, std::back_inserter(trials), &TimedCandidate::trial);
    const std::size_t index = winner_among(timed, result_.subject);

    for (std::size_t i = 0; i < trials.size(); ++i) {
      runtime_.logger().write(
          LogLevel::info, "{}{}: {}", kernels_[i].name, i == index ? " wins" : "",
          trials[i].error.empty() ? formatted("{:.2f} us", trials[i].time.count() * 1e6) : trials[i].error);
    }

    result_.winner = kernels_[index].name;
    result_.time = std::chrono::round<std::chrono::nanoseconds>(trials[index].time);
    runtime_.tuning_results().remember(key_, result_);
    return {{index, kernels_[index].candidate, result_.time, std::move(trials)}, kernels_[index].kernel};
  }

  RuntimeState& runtime_;
  const TuneOptions& options_;
  ContextScope scope_;
  std::vector<CandidateKernel> kernels_;
  cache::Key key_;
  TuningResult result_;
};

}  // namespace

std::pair<TuneResult, KernelPointer> tune(const Program& program, std::string_view name,
                                          const Declared& declared, const TuneOptions& options,
                                          const RunCandidate& run) {
  Tuning tuning(Access::owner(program), name, declared, options);
  if (auto known = tuning.remembered(); !run || (known.second && !options.again)) {
    return known;
  }
  return tuning.measure(run);
}

}  // namespace kiln::detail
