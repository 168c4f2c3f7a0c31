#include <algorithm>

#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"
#include "ops/loss/losses.hpp"
#include "ops/transducer/batch.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile transducer_loss_file = shipped_file("transducer/loss.cu");
constexpr KernelFile few_classes_file = shipped_file("transducer/few_classes.cu");

constexpr std::string_view lattice_shape = "cells..., 8";
static_assert(transducer_cell_floats == 8 && sizeof(LatticeCell) == transducer_cell_floats * sizeof(float));

constexpr std::string_view common_transducer_problems = "dtype=f32,bf16 cols=1024";

constexpr auto transducer_loss_fields = concatenate(
    logits_fields,
    std::array{
        flag_field("log_softmax", {.fallback = "true", .meaning = "whether the log-softmax is part of it"})});

/// Returns the arguments that both passes begin with.
template <class A>
constexpr auto transducer_loss_arguments() {
  return concatenate(
      std::array{
          input<&A::logits>("logits", {.shape = row_for_each_cell}),
          input<&A::labels>("labels", {.shape = "batch, U", .types = DType::i32}),
          input<&A::dloss>("dloss", dloss_rules("batch")),
          setting<&A::blank>("blank"),
          setting<&A::scale>("scale", range::finite),
          setting<&A::log_softmax>("log_softmax"),
      },
      transducer_batch_arguments<A>());
}

template <class Op>
void check_transducer_loss(const Checked<Op>& a) {
  const std::int64_t cols = a.size("cols");
  if (!a->blank) {
    a.refuse("blank is required, but was left out");
  } else if (*a->blank < 0 || *a->blank >= cols) {
    refuse(a, "blank is {}, but logits has {} classes", *a->blank, cols);
  }

  check_cell_rank(a, "logits", a->logits);
  const Dims& shape = a->logits.shape();
  const std::int64_t samples = a.size("batch");
  const std::int64_t width = a.size("U") + 1;
  if (!a.has("ends") && (shape[0] != samples || shape[2] != width)) {
    refuse(a, "logits has the shape {}, but the other arguments make it {}", to_string(shape),
           to_string(Dims(samples, shape[1], width, cols)));
  }
  if (samples == 0 && a.size("cells") > 0) {
    refuse(a, "logits has {} cells, but labels has no samples", a.size("cells"));
  }

  // Each sample has a block for its alpha and one for its beta.
  check_cell_count(a, "logits", 2 * samples, width);

  check_gradient_factors(a);
  if (a->dloss.size() != 1 && a->dloss.rank() != 1) {
    refuse(a, "dloss has the shape {}, but must be [{}]", to_string(a->dloss.shape()), samples);
  }
  if (const void* const lattice = a->lattice.data();
      !is_aligned(lattice, alignof(LatticeCell)) && a->lattice.is_dense()) {
    refuse(a, "lattice is at {}, which is not a multiple of {}", lattice, alignof(LatticeCell));
  }
}

template <class Op>
TransducerLossParams transducer_loss_params(const Checked<Op>& a, std::int32_t* status) {
  const std::int64_t frames = a->logits.shape()[a.has("ends") ? 0 : 1];
  return {.batch = transducer_batch_params(a, frames, a.size("U") + 1, status),
          .logits = a->logits.data(),
          .labels = static_cast<const int*>(a->labels.data()),
          .dloss = static_cast<const float*>(a->dloss.data()),
          .lattice = a["lattice"].template as<LatticeCell>(),
          .loss = nullptr,
          .dlogits = a->dlogits.data(),
          .cols = a.size("cols"),
          .logits_stride = a["logits"].stride,
          .labels_stride = a["labels"].stride,
          .dlogits_stride = a["dlogits"].stride,
          .blank = a->blank.value_or(0),
          .scale = a->scale,
          .shares_dloss = repeats_one_value(a->dloss)};
}

/// Says whether each cell gets a single thread. Rows of whole packs would lie on the same banks of shared
/// memory, and longer ones leave too few blocks resident.
template <class Op>
bool has_few_classes(const Problem<Op>& p) {
  constexpr std::size_t most_row_bytes = 256;
  const std::size_t row_bytes = p.count("cols") * size_of(p.dtype("dtype"));
  return row_bytes <= most_row_bytes && row_bytes % access_bytes != 0;
}

template <class Op>
LaunchConfig few_classes_config(const Problem<Op>& p, const Batch& batch) {
  return {.grid = divide_up(batch.rows, few_classes_threads),
          .block = int{few_classes_threads},
          .shared_bytes = few_classes_threads * p.count("cols") * size_of(p.dtype("dtype"))};
}

/// Plans the kernel that writes the gradient, with a team for each cell.
template <class Op>
Plan plan_transducer_gradient(const Problem<Op>& p, const Batch& batch) {
  if (has_few_classes(p)) {
    return {{few_classes_file, "kiln::few_classes_gradient", p.dtype("dtype"), p.flag("log_softmax")},
            few_classes_config(p, batch)};
  }
  const RowPlan rows = plan_element_wise({batch, p.count("cols"), pack_size_for({p.dtype("dtype")})});
  return {{transducer_loss_file, "kiln::transducer_gradient", p.dtype("dtype"), p.flag("log_softmax"), rows},
          rows.launch_config(batch.rows, p.count("cols"))};
}

struct TransducerLoss {
  using Args = TransducerLossArgs;
  static constexpr std::string_view name = "transducer_loss";
  static constexpr std::string_view summary = "the RNN-T loss, and optionally its gradient";
  static constexpr std::string_view common_problems = common_transducer_problems;

  // The lattice's padding is not written.
  static constexpr auto arguments = concatenate(
      transducer_loss_arguments<Args>(),
      std::array{
          output<&Args::loss>("loss", {.shape = "batch", .types = DType::f32}),
          update<&Args::lattice>(
              "lattice",
              {.shape = lattice_shape, .types = DType::f32, .optional = true, .strides = Strides::dense}),
          output<&Args::dlogits>("dlogits", dlogits_rules(true)),
          status_word<Args>(),
          workspace_argument<Args>(),
      });
  static constexpr auto fields = concatenate(transducer_loss_fields, std::array{wants_dlogits_field});

  static void check(const Checked<TransducerLoss>& a) { check_transducer_loss(a); }

  /// Plans the kernel that reads the logits, with a team for each cell.
  static Plan plan(const Problem<TransducerLoss>& p, const Batch& batch, const Gpu& gpu) {
    if (has_few_classes(p) && p.flag("log_softmax")) {
      return {{few_classes_file, "kiln::few_classes_cells", p.dtype("dtype")}, few_classes_config(p, batch)};
    }

    // Without a softmax only two logits are read. A lattice seldom has so few cells that they need spreading.
    const std::int64_t read_cols = p.flag("log_softmax") ? p.count("cols") : 1;
    const RowPlan rows = plan_one_pass(
        {{Batch::many_rows, batch.alignment}, read_cols, pack_size_for({p.dtype("dtype")})}, gpu);
    return {{transducer_loss_file, "kiln::transducer_cells", p.dtype("dtype"), p.flag("log_softmax"), rows},
            rows.launch_config(batch.rows, p.count("cols"))};
  }

  /// Returns the kernel that sums the probabilities of the paths through each lattice.
  static KernelName paths_kernel() {
    return {transducer_loss_file, "kiln::transducer_paths", int{max_lattice_threads}};
  }

  static std::vector<KernelName> kernels(const Problem<TransducerLoss>& p, const Gpu& gpu) {
    std::vector<KernelName> all = planned_kernels(p, gpu);
    all.push_back(paths_kernel());
    if (p.flag("gradient")) {
      for (const Batch& batch : all_batches()) {
        all.push_back(plan_transducer_gradient(p, batch).kernel);
      }
    }
    return all;
  }

  static std::size_t workspace_bytes(const Call& /*call*/, const Checked<TransducerLoss>& a) {
    return a.has("lattice") ? 0 : a.size("cells") * sizeof(LatticeCell);
  }

  static void run(const Call& call, const Checked<TransducerLoss>& a) {
    if (a.size("batch") == 0) {
      return;
    }

    const Scratch own_lattice(call, a->workspace, workspace_bytes(call, a));
    TransducerLossParams params = transducer_loss_params(a, a->status);
    const bool needs_alpha = params.lattice != nullptr || a.has("dlogits");
    params.loss = a["loss"].as<float>();
    if (params.lattice == nullptr) {
      params.lattice = own_lattice.as<LatticeCell>();
    }

    const Batch batch = batch_of({&a["logits"], &a["dlogits"]}, pack_size_for({a->logits.dtype()}));
    if (batch.rows > 0) {
      call.launch(plan(a.problem, batch, call.gpu()), params);
    }

    const std::int64_t threads = divide_up(params.batch.most_width, warp_size) * warp_size;
    call.launch(paths_kernel(),
                {.grid = a.size("batch") * (needs_alpha ? 2 : 1),
                 .block = std::min<std::int64_t>(threads, max_lattice_threads)},
                params);
    if (batch.rows > 0 && a.has("dlogits")) {
      call.launch(plan_transducer_gradient(a.problem, batch), params);
    }
  }
};

struct TransducerLossBackward {
  using Args = TransducerLossBackwardArgs;
  static constexpr std::string_view name = "transducer_loss_backward";
  static constexpr std::string_view summary = "the gradient of transducer_loss, from its lattice";
  static constexpr std::string_view common_problems = common_transducer_problems;

  static constexpr auto arguments = concatenate(
      transducer_loss_arguments<Args>(),
      std::array{
          input<&Args::lattice>("lattice",
                                {.shape = lattice_shape, .types = DType::f32, .strides = Strides::dense}),
          output<&Args::dlogits>("dlogits", dlogits_rules(false)),
      });
  static constexpr auto fields = transducer_loss_fields;

  static void check(const Checked<TransducerLossBackward>& a) { check_transducer_loss(a); }

  static Plan plan(const Problem<TransducerLossBackward>& p, const Batch& batch, const Gpu& /*gpu*/) {
    return plan_transducer_gradient(p, batch);
  }

  static void run(const Call& call, const Checked<TransducerLossBackward>& a) {
    const Batch batch = batch_of({&a["logits"], &a["dlogits"]}, pack_size_for({a->logits.dtype()}));
    if (batch.rows > 0) {
      call.launch(plan_transducer_gradient(a.problem, batch), transducer_loss_params(a, nullptr));
    }
  }
};

}  // namespace

Operations transducer_loss_operations() {
  return operations_of<TransducerLoss, TransducerLossBackward>();
}

void transducer_loss(Runtime& runtime, const TransducerLossArgs& args, StreamRef stream) {
  run<TransducerLoss>(runtime, args, stream);
}

void transducer_loss_backward(Runtime& runtime, const TransducerLossBackwardArgs& args, StreamRef stream) {
  run<TransducerLossBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const TransducerLossArgs& args, StreamRef stream) {
  return workspace_bytes_of<TransducerLoss>(runtime, args, stream);
}

}  // namespace kiln::ops
