#include "ops/norm/choose.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace kiln::ops {
namespace {

/// The backward kernel keeps two sums for each of a thread's columns, in up to half of its registers.
constexpr std::int64_t usual_backward_columns = 16;
constexpr std::int64_t most_backward_columns = 32;

std::string_view device_name(Norm kind) {
  return kind == Norm::layer ? "kiln::Norm::layer" : "kiln::Norm::rms";
}

}  // namespace

Recipe NormVariant::recipe() const {
  return {"norm/forward.cu",
          formatted("kiln::norm_forward<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}>", device_name(options.kind),
                    device_type(options.x), device_type(options.residual), device_type(options.parameters),
                    device_type(options.y), options.has_residual, options.has_weight, options.has_bias, cols,
                    plan.layout())};
}

NormVariant choose_norm(const NormOptions& options, std::int64_t cols, Alignment alignment) {
  return {options, cols,
          plan_fixed_width({cols, options.pack_size(), alignment}, options.has_residual ? 2 : 1)};
}

Recipe NormBackwardVariant::recipe() const {
  return {"norm/backward.cu",
          formatted("kiln::norm_backward<{}, kiln::Saved::{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}>",
                    device_name(options.kind), options.from == Saved::input ? "input" : "output",
                    device_type(options.saved), device_type(options.parameters), device_type(options.dy),
                    device_type(options.dx), options.has_weight, options.has_bias, options.has_dsum,
                    options.gradients, cols, plan.layout())};
}

std::int64_t NormBackwardVariant::teams(std::int64_t rows, int multiprocessors) const {
  const int blocks = norm_backward_threads / (plan.threads * plan.rows_per_block());
  const std::int64_t resident = std::int64_t{multiprocessors} * blocks * plan.rows_per_block();
  const std::int64_t multiple = plan.alignment == Alignment::packs ? 1 : plan.pack_size;
  return std::min(rows, std::max(resident / multiple, std::int64_t{1}) * multiple);
}

NormBackwardVariant choose_norm_backward(const NormBackwardOptions& options, std::int64_t cols,
                                         Alignment alignment) {
  const RowProblem problem{cols, options.pack_size(), alignment};
  if (cols > norm_backward_threads * most_backward_columns) {
    return {options, cols, problem.plan(norm_backward_threads, 0)};
  }

  // At least 8 threads, so that the edge's sums fit in registers too. Past half a block, no second team fits.
  const std::int64_t wanted = team_of_at_least(
      std::max<std::int64_t>(problem.packs() * problem.pack_size / usual_backward_columns, 8));
  const std::int64_t threads = wanted > norm_backward_threads / 2 ? norm_backward_threads : wanted;
  return {options, cols,
          problem.plan(threads, std::max<std::int64_t>(divide_up(problem.packs(), threads), 1))};
}

}  // namespace kiln::ops
