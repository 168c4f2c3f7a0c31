#include <algorithm>
#include <cmath>

#include "ops/common/tile_plan.hpp"
#include "ops/families.hpp"
#include "ops/transducer/batch.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile joint_file = shipped_file("transducer/joint.cu");

constexpr std::string_view joint_frames = "batch, T, cols";
constexpr std::string_view joint_states = "batch, U+1, cols";
constexpr TensorRules joint_mask{
    .shape = row_for_each_cell, .types = DType::u8, .optional = true, .strides = Strides::dense};

/// Returns the factor of the elements that dropout keeps.
float scale_of_kept(float dropout) {
  return dropout < 1 ? 1 / (1 - dropout) : 0;
}

/// A thread's start is costly, so it takes several rounds of labels unless that would leave its block small.
TilePlan plan_joint_tiles(std::int64_t frames, std::int64_t labels, std::int64_t packs) {
  constexpr int rounds = 5;
  constexpr std::int64_t small_block = 128;
  const std::int64_t thread_rows =
      std::clamp(labels * packs / small_block, std::int64_t{tile_unroll}, std::int64_t{tile_unroll} * rounds);
  return plan_tiles({.slabs = frames, .rows = labels, .places = packs, .thread_rows = thread_rows}, rounds);
}

struct TransducerJoint {
  using Args = TransducerJointArgs;
  static constexpr std::string_view name = "transducer_joint";
  static constexpr std::string_view summary = "each frame plus each label's state, with ReLU and dropout";
  static constexpr std::string_view common_problems = "dtype=bf16 dropout=false,true";

  // In a packed batch, the rows of h and passed that are left over keep their values.
  static constexpr auto arguments = concatenate(
      std::array{input<&Args::f>("f", {.shape = joint_frames}),
                 input<&Args::g>("g", {.shape = joint_states, .type_of = "f"})},
      transducer_batch_arguments<Args>(),
      std::array{
          input<&Args::step>("step",
                             {.shape = "1", .match = Match::count, .types = DType::i64, .optional = true}),
          update<&Args::h>("h", {.shape = row_for_each_cell, .type_of = "f"}),
          update<&Args::passed>("passed", joint_mask),
          setting<&Args::relu>("relu"),
          setting<&Args::dropout>("dropout", range::fraction),
          setting<&Args::seed>("seed"),
          status_word<Args>(),
      });
  static constexpr std::array fields = {
      dtype_field("dtype", {.of = "f"}),
      flag_field("dropout", {.fallback = "false", .meaning = "whether dropout is above 0"}),
  };

  static void find_sizes(Checked<TransducerJoint>& a) {
    check_cell_rank(a, "h", a->h);
    if (!a->batch.ends.has_value() && a->f.rank() == 3 && a->g.rank() == 3) {
      a.set_shape("cells", {a->f.shape()[0], a->f.shape()[1], a->g.shape()[1]});
    }
  }

  static void check(const Checked<TransducerJoint>& a) {
    check_cell_count(a, "h", a["f"].rows, a.size("U+1"));
  }

  static KernelName joint_kernel(const Problem<TransducerJoint>& p, int pack_size) {
    return {joint_file, "kiln::transducer_joint", p.dtype("dtype"), pack_size, p.flag("dropout")};
  }

  /// Returns the kernel that writes NaN to the rows of bad samples in a packed batch.
  static KernelName fault_kernel(const Problem<TransducerJoint>& p) {
    return {joint_file, "kiln::mark_bad_joint_rows", p.dtype("dtype")};
  }

  static std::vector<KernelName> kernels(const Problem<TransducerJoint>& p, const Gpu& /*gpu*/) {
    return {joint_kernel(p, pack_size_for({p.dtype("dtype")})), joint_kernel(p, 1), fault_kernel(p)};
  }

  static void run(const Call& call, const Checked<TransducerJoint>& a) {
    if (a->f.size() == 0) {
      return;
    }

    const std::int64_t cols = a.size("cols");
    const int pack_size =
        tile_pack_size({&a["f"], &a["g"], &a["h"], &a["passed"]}, pack_size_for({a->f.dtype()}));
    const TilePlan tiles = plan_joint_tiles(a["f"].rows, a.size("U+1"), cols / pack_size);
    const JointParams params{.tiling = tiles.tiling,
                             .batch = transducer_batch_params(a, a.size("T"), a.size("U+1"), a->status),
                             .f = strided(a->f.data(), a["f"], a.size("T")),
                             .g = strided(a->g.data(), a["g"], a.size("U+1")),
                             .step = a["step"].as<const long long>(),
                             .h = strided(a->h.data(), a["h"]),
                             .passed = {a["passed"].as(), a.has("passed") ? cols : 0, 0},
                             .seed = a->seed,
                             .dropped_below = static_cast<unsigned>(std::lround(a->dropout * 0x1p16F)),
                             .kept_scale = scale_of_kept(a->dropout),
                             .has_relu = a->relu};
    call.launch(joint_kernel(a.problem, pack_size), tiles.launch_config(), params);

    // In a packed batch, the joint cannot tell which rows a bad sample has.
    if (a.has("ends")) {
      constexpr std::int64_t blocks = 16;
      call.launch(fault_kernel(a.problem), {.grid = blocks, .block = joint_fault_threads},
                  JointFaultParams{params.batch, params.h, cols});
    }
  }
};

struct TransducerJointBackward {
  using Args = TransducerJointBackwardArgs;
  static constexpr std::string_view name = "transducer_joint_backward";
  static constexpr std::string_view summary = "the gradients of transducer_joint";
  static constexpr std::string_view common_problems = "dtype=bf16 passed=false,true";

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::dh>("dh", {.shape = row_for_each_cell}),
          input<&Args::passed>("passed", joint_mask),
          output<&Args::df>("df", {.shape = joint_frames, .type_of = "dh"}),
          output<&Args::dg>("dg", {.shape = joint_states, .type_of = "dh"}),
      },
      transducer_batch_arguments<Args>(),
      std::array{setting<&Args::dropout>("dropout", range::fraction), status_word<Args>(),
                 workspace_argument<Args>()});
  static constexpr std::array fields = {
      dtype_field("dtype", {.of = "dh"}),
      flag_field("passed", {.fallback = "false"}),
  };

  static void find_sizes(Checked<TransducerJointBackward>& a) {
    check_cell_rank(a, "dh", a->dh);
    if (a->dh.rank() == 4) {
      a.set_size("batch", a->dh.shape()[0]);
      a.set_size("T", a->dh.shape()[1]);
      a.set_size("U+1", a->dh.shape()[2]);
    }
  }

  static void check(const Checked<TransducerJointBackward>& a) {
    check_cell_count(a, "dh", a["df"].rows, a.size("U+1"));
    if (a->dropout > 0) {
      a.require("passed");
    }
  }

  /// Returns the kernel that computes df, and each band's part of dg.
  static KernelName band_kernel(const Problem<TransducerJointBackward>& p, int pack_size) {
    return {joint_file, "kiln::transducer_joint_backward", p.dtype("dtype"), pack_size, p.flag("passed")};
  }

  /// Returns the kernel that adds up the bands' parts of dg.
  static KernelName total_kernel(const Problem<TransducerJointBackward>& p, int pack_size) {
    return {joint_file, "kiln::total_dg", p.dtype("dtype"), pack_size};
  }

  static std::vector<KernelName> kernels(const Problem<TransducerJointBackward>& p, const Gpu& /*gpu*/) {
    const int widest = pack_size_for({p.dtype("dtype")});
    return {band_kernel(p, widest), total_kernel(p, widest), band_kernel(p, 1), total_kernel(p, 1)};
  }

  static std::size_t workspace_bytes(const Call& /*call*/, const Checked<TransducerJointBackward>& a) {
    return sizeof(float) * divide_up(a.size("T"), joint_band_frames) * a->dg.size();
  }

  static void run(const Call& call, const Checked<TransducerJointBackward>& a) {
    const std::int64_t samples = a.size("batch");
    const std::int64_t cols = a.size("cols");
    if (samples == 0 || cols == 0) {
      return;
    }

    const int pack_size =
        tile_pack_size({&a["dh"], &a["passed"], &a["df"], &a["dg"]}, pack_size_for({a->dh.dtype()}));
    const std::int64_t places = cols / pack_size;
    const auto bands = static_cast<int>(divide_up(a.size("T"), joint_band_frames));
    const TilePlan total = plan_tiles({samples, bands, a.size("U+1") * places}, std::max(bands, 1));
    const Scratch partials(call, a->workspace, workspace_bytes(call, a));
    const JointBackwardParams params{
        .tiling = total.tiling,
        .batch = transducer_batch_params(a, a.size("T"), a.size("U+1"), a->status),
        .dh = strided(a->dh.data(), a["dh"]),
        .passed = {a["passed"].data, a.has("passed") ? cols : 0, 0},
        .df = strided(a->df.data(), a["df"], a.size("T")),
        .dg = strided(a->dg.data(), a["dg"], a.size("U+1")),
        .partials = partials.as<float>(),
        .cols = cols,
        .bands = bands,
        .kept_scale = scale_of_kept(a->dropout)};
    if (bands > 0) {
      call.launch(band_kernel(a.problem, pack_size),
                  {.grid = samples * bands * divide_up(places, joint_block_packs), .block = max_tile_threads},
                  params);
    }
    call.launch(total_kernel(a.problem, pack_size), total.launch_config(), params);
  }
};

}  // namespace

Operations transducer_joint_operations() {
  return operations_of<TransducerJoint, TransducerJointBackward>();
}

void transducer_joint(Runtime& runtime, const TransducerJointArgs& args, StreamRef stream) {
  run<TransducerJoint>(runtime, args, stream);
}

void transducer_joint_backward(Runtime& runtime, const TransducerJointBackwardArgs& args, StreamRef stream) {
  run<TransducerJointBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const TransducerJointBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<TransducerJointBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
