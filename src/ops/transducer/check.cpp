#include "ops/transducer/check.hpp"

#include <limits>

#include "core/tensor.hpp"
#include "ops/common/tile_plan.hpp"

namespace kiln::ops {
namespace {

static_assert(sizeof(LatticeCell) == transducer_cell_floats * sizeof(float));

constexpr std::int64_t most_cells = std::numeric_limits<int>::max();

/// What the other arguments say of the padded shape.
struct PaddedShape {
  std::int64_t samples;
  std::optional<std::int64_t> frames;
  std::int64_t width;
  std::int64_t cols;
};

/// `cells` is the tensor with a row for each cell, and `per_sample` the argument that tells the count of
/// samples.
BatchParams check_batch(const Check& check, Footprint& memory, const TransducerBatch& batch,
                        const Argument& cells, const PaddedShape& padded, const Argument& per_sample,
                        std::int32_t* status) {
  const bool is_packed = batch.ends.has_value();
  check.rank(
      cells, is_packed ? 2 : 4,
      is_packed ? "[cells, cols], since there are ends" : "[batch, T, U + 1, cols], unless there are ends");
  const Dims& shape = cells.layout.shape();
  const std::int64_t rows = check.rows(cells, 1).rows;
  const std::int64_t frames = padded.frames.value_or(is_packed ? rows : shape[1]);
  const Dims wanted =
      is_packed ? Dims(rows, padded.cols) : Dims(padded.samples, frames, padded.width, padded.cols);
  if (shape != wanted) {
    check.refuse("{} has the shape {}, but the other arguments make it {}", cells.name, to_string(shape),
                 to_string(wanted));
  }
  if (const std::int64_t most = std::max({rows, padded.samples * padded.frames.value_or(2), padded.width});
      most > most_cells) {
    check.refuse("{} is for {} cells or frames, but there may be at most 2^31 - 1", cells.name, most);
  }

  const auto counts = [&](const Argument& tensor) {
    check.required(tensor);
    return memory.read<int>(check.shaped(tensor, {padded.samples}, per_sample, DType::i32));
  };
  return {.frame_counts = counts({"frame_counts", batch.frame_counts}),
          .label_counts = counts({"label_counts", batch.label_counts}),
          .ends = memory.read<long long>(
              check.shaped({"ends", batch.ends}, {padded.samples}, per_sample, DType::i64)),
          .status = memory.written<int>(check.status_word(status)),
          .samples = static_cast<int>(padded.samples),
          .cells = static_cast<int>(rows),
          .most_frames = static_cast<int>(std::min(frames, most_cells)),
          .most_width = static_cast<int>(padded.width)};
}

/// For either pass of the joint.
PaddedShape check_sides(const Check& check, const Argument& f, const Argument& g, const Argument& h) {
  check.rank(f, 3, "[batch, T, cols]");
  check.rank(g, 3, "[batch, U + 1, cols]");
  const Dims& shape = f.layout.shape();
  if (g.layout.shape()[0] != shape[0] || g.layout.shape()[2] != shape[2]) {
    check.refuse("{} has the shape {}, but {} has {}; they may differ only in the middle axis", g.name,
                 to_string(g.layout.shape()), f.name, to_string(shape));
  }
  check.same_type(f, g);
  check.same_type(f, h);
  return {shape[0], shape[1], g.layout.shape()[1], shape[2]};
}

Rows check_passed(const Check& check, const Argument& passed, const Argument& h) {
  Rows rows = check.shaped(passed, h.layout.shape(), h, DType::u8);
  rows.stride = passed.given ? h.layout.shape()[h.layout.rank() - 1] : 0;
  return rows;
}

float scale_of_kept(const Check& check, float dropout) {
  check.fraction("dropout", dropout);
  return dropout < 1 ? 1 / (1 - dropout) : 0;
}

/// `Args` is that of either pass.
template <class Args>
CheckedTransducerLoss check_either_loss(Pass pass, const Args& args, const Tensor& loss, std::int32_t* status,
                                        const Workspace& workspace) {
  const Check check(pass == Pass::forward ? "transducer_loss" : "transducer_loss_backward");
  const Argument model("logits", args.logits);
  const Argument labels("labels", args.labels);
  const Rows logits = check.rows(model, 1);
  check.rank(labels, 2, "[batch, U]");
  const Rows label_rows = check.rows(labels, 1, DType::i32);
  check.required("blank", args.blank.has_value());
  const std::int32_t blank = args.blank.value_or(0);
  if (blank < 0 || blank >= logits.cols) {
    check.refuse("blank is {}, but logits has {} classes", blank, logits.cols);
  }
  if (pass == Pass::forward) {
    check.required({"loss", loss});
  } else {
    check.required({"lattice", args.lattice});
    check.required({"dlogits", args.dlogits});
  }
  check.gradient_factors(args.dloss, args.scale, args.dlogits);

  Footprint memory(check);
  const std::int64_t samples = label_rows.rows;
  const BatchParams batch = check_batch(check, memory, args.batch, model,
                                        {samples, {}, label_rows.cols + 1, logits.cols}, labels, status);
  const Dims& shape = model.layout.shape();
  const Rows lattice =
      check.shaped({"lattice", args.lattice},
                   shape.rank() == 2 ? Dims(shape[0], transducer_cell_floats)
                                     : Dims(shape[0], shape[1], shape[2], transducer_cell_floats),
                   model, DType::f32);
  check.aligned("lattice", lattice.data, alignof(LatticeCell));

  const bool shares_dloss = args.dloss.size() == 1;
  const Rows dlogits = check.output_twin({"dlogits", args.dlogits}, model, 1);
  const TransducerLossParams params{
      .batch = batch,
      .logits = memory.read(logits),
      .labels = memory.read<int>(label_rows),
      .dloss = memory.read<float>(shares_dloss
                                      ? check.scalar({"dloss", args.dloss})
                                      : check.shaped({"dloss", args.dloss}, {samples}, labels, DType::f32)),
      .lattice = memory.written<LatticeCell>(lattice),
      .loss = memory.written<float>(check.shaped({"loss", loss}, {samples}, labels, DType::f32)),
      .dlogits = memory.written(dlogits, {"logits"}),
      .cols = logits.cols,
      .logits_stride = logits.stride,
      .labels_stride = label_rows.stride,
      .dlogits_stride = dlogits.stride,
      .blank = blank,
      .scale = args.scale,
      .shares_dloss = shares_dloss};
  memory.written(check.workspace(workspace));
  if (samples == 0 && logits.rows > 0) {
    check.refuse("logits has {} cells, but labels has no samples", logits.rows);
  }

  const int pack_size = pack_size_for({logits.dtype});
  return {{pass, logits.dtype, args.log_softmax, args.dlogits.has_value()},
          {logits.rows, logits.cols, pack_size, alignment_of({&logits, &dlogits}, pack_size)},
          params,
          memory};
}

}  // namespace

CheckedJoint<JointParams> check_joint(const TransducerJointArgs& args) {
  const Check check("transducer_joint");
  const Argument model("f", args.f);
  const Argument cells("h", args.h);
  const PaddedShape padded = check_sides(check, model, {"g", args.g}, cells);
  Footprint memory(check);
  const BatchParams batch = check_batch(check, memory, args.batch, cells, padded, model, args.status);

  const Rows f = check.rows(model, 1);
  const Rows g = check.rows({"g", args.g}, 1);
  const Rows h = check.output_rows(cells, cells, 1);
  const Rows passed = check_passed(check, {"passed", args.passed}, cells);
  const float kept_scale = scale_of_kept(check, args.dropout);
  const JointParams params{.tiling = {},
                           .batch = batch,
                           .f = strided(memory.read(f), f, batch.most_frames),
                           .g = strided(memory.read(g), g, batch.most_width),
                           .step = memory.read<long long>(check.scalar({"step", args.step}, DType::i64)),
                           .h = strided(memory.written(h), h),
                           .passed = strided(memory.written(passed), passed),
                           .seed = args.seed,
                           .dropped_below = static_cast<unsigned>(std::lround(args.dropout * 0x1p16F)),
                           .kept_scale = kept_scale,
                           .has_relu = args.relu};

  const int pack_size = tile_pack_size({&f, &g, &h, &passed}, pack_size_for({f.dtype}));
  return {{{Pass::forward, f.dtype, args.dropout > 0}, static_cast<std::uint8_t>(pack_size)},
          f.cols,
          params,
          memory};
}

CheckedJoint<JointBackwardParams> check_joint(const TransducerJointBackwardArgs& args) {
  const Check check("transducer_joint_backward");
  const Argument model("df", args.df);
  const Argument states("dg", args.dg);
  const Argument cells("dh", args.dh);
  const PaddedShape padded = check_sides(check, model, states, cells);
  Footprint memory(check);
  const BatchParams batch = check_batch(check, memory, args.batch, cells, padded, model, args.status);
  const float kept_scale = scale_of_kept(check, args.dropout);
  if (args.dropout > 0) {
    check.required({"passed", args.passed});
  }

  const Rows dh = check.rows(cells, 1);
  const Rows passed = check_passed(check, {"passed", args.passed}, cells);
  const Rows df = check.output_rows(model, model, 1);
  const Rows dg = check.output_rows(states, states, 1);
  const JointBackwardParams params{.tiling = {},
                                   .batch = batch,
                                   .dh = strided(memory.read(dh), dh),
                                   .passed = strided(memory.read(passed), passed),
                                   .df = strided(memory.written(df), df, batch.most_frames),
                                   .dg = strided(memory.written(dg), dg, batch.most_width),
                                   .partials = nullptr,
                                   .cols = dh.cols,
                                   .bands = static_cast<int>(divide_up(batch.most_frames, joint_band_frames)),
                                   .kept_scale = kept_scale};
  memory.written(check.workspace(args.workspace));

  const int pack_size = tile_pack_size({&dh, &passed, &df, &dg}, pack_size_for({dh.dtype}));
  return {{{Pass::backward, dh.dtype, args.passed.has_value()}, static_cast<std::uint8_t>(pack_size)},
          dh.cols,
          params,
          memory};
}

CheckedTransducerLoss check_transducer_loss(const TransducerLossArgs& args) {
  return check_either_loss(Pass::forward, args, args.loss, args.status, args.workspace);
}

CheckedTransducerLoss check_transducer_loss(const TransducerLossBackwardArgs& args) {
  return check_either_loss(Pass::backward, args, {}, nullptr, {});
}

}  // namespace kiln::ops
