#include "ops/conv/steps.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <tuple>

#include <kiln/tensor_map.hpp>

#include "core/mutex.hpp"
#include "ops/common/tile_plan.hpp"
#include "ops/conv/as_matmul.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile conv_gradients_file = shipped_file("conv/gradients.cu");
constexpr KernelFile pad_file = shipped_file("conv/pad.cu");

/// TMA is fastest on whole lines of the L2 cache.
constexpr std::int64_t buffer_alignment = 128;

KernelName pad_kernel(DType dtype, bool crops) {
  return {pad_file, "kiln::pad_image", dtype == DType::u8 ? DType::u8 : DType::bf16, crops};
}

KernelName epilogue_gradient_kernel(DType dtype) {
  return {conv_gradients_file, "kiln::epilogue_gradient", dtype};
}

KernelName sum_parts_kernel(DType dtype) {
  return {conv_gradients_file, "kiln::sum_parts", dtype};
}

/// Holds a runtime's plans of one kind, because a search takes longer than a small convolution. Thread-safe.
template <class AnyPlan>
class RememberedPlans {
 public:
  explicit RememberedPlans(const Call& /*call*/) {}

  template <class Make>
  AnyPlan get(const ConvTarget& target, const ConvShape& shape, WeightOrder order, Make make) {
    const Key key{
        shape, order, target.dtype, target.uses_wgmma, target.gpu.major, target.gpu.multiprocessors};
    const std::scoped_lock lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) {
      return found->second;
    }
    if (plans_.size() == most_plans) {
      plans_.clear();
    }
    return plans_.emplace(key, make()).first->second;
  }

 private:
  using Key = std::tuple<ConvShape, WeightOrder, DType, bool, int, int>;
  static constexpr std::size_t most_plans = 4096;

  Mutex mutex_;
  std::map<Key, AnyPlan> plans_;
};

ConvShape shape_of(const Image& x, std::span<const ConvPart> parts) {
  const Image& y = parts.front().y;
  const Window& window = parts.front().window;
  ConvShape shape{y.samples,           y.rows, y.cols, x.channels, y.channels, window.down.stride,
                  window.across.stride};
  for (const ConvPart& part : parts) {
    ++shape.parts;
    shape.taps += part.window.steps(1);
    shape.tap_columns += part.window.down.taps > 0 ? part.window.across.taps : 0;
    shape.taps_down = std::max(shape.taps_down, part.window.steps(1) > 0 ? part.window.down.taps : 0);
  }
  return shape;
}

GradientSums sums_in(const Image& image, DType dtype, bool accumulates) {
  return {image, dtype == DType::f32, accumulates, suits_matrix_kernels(image, size_of(dtype))};
}

bool is_empty(const Image& image) {
  return pixels_of(image) == 0 || image.channels == 0;
}

/// Returns the map of a `box` that takes every so many rows and columns.
TensorMap map_of(const Call& call, const Image& image, const Box& box, int row_step = 1, int col_step = 1) {
  if (is_empty(image)) {
    return {};  // No box of it is moved.
  }
  row_step = box.rows > 1 ? row_step : 1;
  col_step = box.cols() > 1 ? col_step : 1;
  return make_tensor_map(call.runtime(),
                         {image.data,
                          DType::bf16,
                          {image.rows, image.samples, image.cols, image.channels},
                          {image.row_stride, image.sample_stride, image.col_stride, 1}},
                         {.box = {(box.rows - 1) * row_step + 1, box.samples(),
                                  (box.cols() - 1) * col_step + 1, int{block_channels}},
                          .steps = {row_step, 1, col_step, 1},
                          .swizzle_bytes = 128,
                          .l2_promotion_bytes = 128},
                         call.stream());
}

/// Returns the map of x, whose boxes have so many `rows`.
TensorMap map_of_input(const Call& call, const Image& x, const Box& box, const Window& window, int rows) {
  return map_of(call, x, {box.col_bits, box.sample_bits, rows}, window.down.stride, window.across.stride);
}

/// Returns the rows of an image whose pixels all lie equally far apart.
template <class Void>
Strided<Void> pixel_rows(const Image& image) {
  if (image.cols > 1) {
    return {image.data, image.col_stride, 0};
  }
  return {image.data, image.rows > 1 ? image.row_stride : image.sample_stride, 0};
}

}  // namespace

std::vector<KernelName> conv_step_kernels(const ConvTarget& target, Pass pass) {
  std::vector kernels =
      conv_kernels(target, pass == Pass::forward ? WeightOrder::plain : WeightOrder::transposed);
  kernels.insert(kernels.end(), {pad_kernel(target.dtype, false), pad_kernel(target.dtype, true),
                                 pad_kernel(DType::u8, false)});
  if (pass == Pass::backward) {
    std::ranges::copy(weight_gradient_kernels(target), std::back_inserter(kernels));
    kernels.insert(kernels.end(), {epilogue_gradient_kernel(target.dtype), sum_parts_kernel(target.dtype)});
  }
  return kernels;
}

ChannelValues channel_values_of(const ConstTensor& vector) {
  return {vector.data(), static_cast<int>(vector.size()), vector.dtype() == DType::f32};
}

void* ConvSteps::borrow(std::size_t bytes) {
  most_bytes_ = std::max(most_bytes_, kept_bytes_ + bytes);
  return only_counts() ? nullptr : scratch_->as<std::byte>() + kept_bytes_;
}

Image ConvSteps::temporary(const Image& shape) {
  Image image = dense_image(nullptr, shape);
  const std::size_t bytes =
      divide_up(image.sample_stride * image.samples * 2, buffer_alignment) * buffer_alignment;
  image.data = borrow(bytes);
  kept_bytes_ += bytes;
  return image;
}

Image ConvSteps::padded_copy(const ConstTensor& tensor, int side_cols) {
  const Image given = image_of(tensor);
  const Image padded = temporary(cols_of(given, 0, given.cols + 2 * side_cols));
  launch_pad({given, padded, side_cols}, tensor.dtype(), false);
  return padded;
}

Image ConvSteps::image(const ConstTensor& tensor, Use use) {
  const Image given = image_of(tensor);
  if (is_empty(given)) {
    return dense_image(nullptr, given);
  }
  if (suits_matrix_kernels(given, size_of(tensor.dtype()))) {
    return given;
  }
  if (dense_image(nullptr, given).channels == given.channels) {
    return only_counts() ? dense_image(nullptr, given) : image_of(call_.dense_copy(tensor, use));
  }
  if (use == Use::read) {
    return padded_copy(tensor);
  }
  return (crops_.at(crop_count_++) = {given, temporary(given), 0}).padded;
}

void ConvSteps::launch_pad(const PadParams& params, DType dtype, bool crops) const {
  const std::int64_t chunks = pixels_of(params.padded) * (params.padded.channels / 8);
  if (!only_counts() && chunks > 0) {
    call_.launch(pad_kernel(dtype, crops),
                 {.grid = divide_up(chunks, image_threads), .block = int{image_threads}}, params);
  }
}

void ConvSteps::crop_outputs() const {
  for (const PadParams& crop : std::span(crops_).first(crop_count_)) {
    launch_pad(crop, target_.dtype, true);
  }
}

void ConvSteps::multiply(Image x, Image weight, std::span<ConvPart> parts, WeightOrder order) const {
  ConvPart& first = parts.front();
  if (only_counts() || is_empty(first.y)) {
    return;
  }
  if (parts.size() == 1) {
    simplify(x, first.window, {&first.y, &first.epilogue.side, &first.epilogue.mask});
    turn_if_flat(x, first.window, {&first.y, &first.epilogue.side, &first.epilogue.mask, &weight});
  }
  if (is_empty(x)) {
    x = {};  // The sum has no terms.
  }

  // A box of filters is many rows of one sample, so the output channels become the weight's rows.
  std::swap(weight.samples, weight.rows);
  std::swap(weight.sample_stride, weight.row_stride);

  const ConvShape shape = shape_of(x, parts);
  const ConvPlan plan = call_.state<RememberedPlans<ConvPlan>>().get(
      target_, shape, order, [&] { return plan_conv(target_, shape, order); });
  ConvParams params{x, weight, plan.boxes, plan.channel_tiles, shape.parts, {}};
  std::ranges::copy(parts, params.parts);
  if (!target_.uses_wgmma) {
    call_.launch(plan, params);
    return;
  }

  const Box& box = plan.boxes.box;
  ConvMapsOf<TensorMap> maps{map_of_input(call_, x, box, first.window, plan.stages.strip_rows),
                             map_of(call_, weight, Box::of_filters()),
                             {},
                             {}};
  for (std::size_t part = 0; part < parts.size(); ++part) {
    maps.y[part] = map_of(call_, parts[part].y, box);
    maps.side[part] = map_of(call_, parts[part].epilogue.side, box);
  }
  call_.launch(plan, params, plan.stages, maps);
}

void ConvSteps::convolve(const Image& x, const Image& weight, const Window& window,
                         const ConvEpilogue& epilogue, const Image& y) const {
  ConvPart whole{window, y, epilogue};
  multiply(x, weight, {&whole, 1}, WeightOrder::plain);
}

void ConvSteps::find_input_gradient(const Image& dz, const Image& weight, const Window& window,
                                    const ConvEpilogue& epilogue, const Image& dx) const {
  const int row_stride = window.down.stride;
  const int col_stride = window.across.stride;
  const bool adds_in_place = epilogue.side_use == SideInput::residual && epilogue.side.data == dx.data;
  std::array<ConvPart, most_conv_parts> parts{};
  std::size_t count = 0;
  const auto launch_parts = [&] {
    if (count > 0) {
      multiply(dz, weight, std::span(parts).first(std::exchange(count, 0)), WeightOrder::transposed);
    }
  };

  for (int row = 0; row < std::min(row_stride, dx.rows); ++row) {
    for (int col = 0; col < std::min(col_stride, dx.cols); ++col) {
      const auto part_of = [&](const Image& image) {
        const Image rows =
            rows_of(image, row, static_cast<int>(divide_up(image.rows - row, row_stride)), row_stride);
        return cols_of(rows, col, static_cast<int>(divide_up(image.cols - col, col_stride)), col_stride);
      };
      ConvPart part{
          {gradient_axis(window.down, row), gradient_axis(window.across, col)}, part_of(dx), epilogue};
      part.epilogue.side = part_of(epilogue.side);
      if (count == parts.size() || part.y.cols > parts[0].y.cols) {
        launch_parts();
      }
      if (!adds_in_place || part.window.steps(1) > 0) {
        parts.at(count++) = part;
      }
    }
  }
  launch_parts();
}

void ConvSteps::find_weight_gradient(Image dz, Image x, Window window, const Tensor& dweight,
                                     bool accumulates) {
  if (!dweight.has_value() || dweight.size() == 0) {
    return;
  }
  const GradientSums sums = sums_in(image_of(dweight), dweight.dtype(), accumulates);
  simplify(x, window, {&dz});
  turn_if_flat(x, window, {&dz});
  if (is_empty(dz) || is_empty(x)) {
    sum_parts(nullptr, 0, sums);
    return;
  }

  if (const std::size_t bytes = matmul_workspace_bytes(target_, dz, x, window, sums); bytes > 0) {
    const Workspace workspace{borrow(bytes), bytes};
    if (!only_counts() && try_as_matmul(call_, target_.dtype, dz, x, sums, workspace)) {
      return;
    }
  }

  const ConvShape shape = shape_of(x, std::array{ConvPart{window, dz, {}}});
  WeightGradientPlan plan = call_.state<RememberedPlans<WeightGradientPlan>>().get(
      target_, shape, WeightOrder::plain, [&] { return plan_weight_gradient(target_, shape); });
  WeightGradientParams& params = plan.params;
  params.dz = dz;
  params.x = x;
  params.window = window;

  // One part is the gradient itself, if that lies as the kernel would store a part.
  const std::int64_t parts = params.splits;
  const Image& whole = sums.image;
  const bool needs_parts =
      parts > 1 || !sums.is_in_packs || whole.rows != window.down.taps || whole.cols != window.across.taps;
  params.sums = sums;
  if (needs_parts) {
    Image part = whole;
    part.rows = window.down.taps;
    part.cols = window.across.taps;
    part.channels = x.channels;
    part = dense_image(nullptr, part);
    params.part_floats = part.samples * part.sample_stride;
    part.data = borrow(sizeof(float) * parts * params.part_floats);
    params.sums = sums_in(part, DType::f32, false);
  }
  if (only_counts()) {
    return;
  }

  const Box& box = params.boxes.box;
  if (target_.uses_wgmma) {
    call_.launch(
        plan, params,
        WeightGradientMapsOf<TensorMap>{
            map_of(call_, dz, box),
            map_of_input(call_, x, box, window, box.rows + (params.has_strips ? window.down.taps - 1 : 0))});
  } else {
    call_.launch(plan, params);
  }
  if (needs_parts) {
    sum_parts(params.sums.image.data, parts, sums);
  }
}

void ConvSteps::sum_parts(const void* parts, std::int64_t count, const GradientSums& sums) const {
  if (only_counts()) {
    return;
  }

  // A thread has a few loads under way.
  const auto depth = std::min(std::bit_ceil(static_cast<unsigned>(divide_up(count, 4))), 32U);
  const int channels = dense_image(nullptr, sums.image).channels;
  call_.launch(sum_parts_kernel(target_.dtype),
               {.grid = divide_up(pixels_of(sums.image) * channels / 4, image_threads / depth),
                .block = int{image_threads}},
               SumPartsParams{static_cast<const float*>(parts), count, channels, depth, sums});
}

void ConvSteps::undo_epilogue(const EpilogueGradient& gradient) {
  const int channels = gradient.dy.channels;
  if (channels == 0) {
    return;
  }

  const bool sums = gradient.dbias.has_value();
  const TileProblem tiles{1, pixels_of(gradient.dy), channels / 8};
  const TilePlan plan =
      sums ? plan_few_tiles(tiles, std::int64_t{4} * target_.gpu.multiprocessors) : plan_tiles(tiles);
  auto* const parts = static_cast<float*>(sums ? borrow(sizeof(float) * plan.bands() * channels) : nullptr);
  if (only_counts()) {
    return;
  }

  call_.launch(
      epilogue_gradient_kernel(target_.dtype), plan.launch_config(),
      EpilogueGradientParams{plan.tiling,
                             pixel_rows<const void>(gradient.dy),
                             pixel_rows<const void>(gradient.y),
                             pixel_rows<const void>(gradient.mask),
                             {pixel_rows<void>(gradient.outputs[0]), pixel_rows<void>(gradient.outputs[1])},
                             {gradient.scales[0], gradient.scales[1]},
                             parts});
  if (sums) {
    const Image dbias{gradient.dbias.data(), 0, 0, 0, 1, 1, 1, 1, static_cast<int>(gradient.dbias.size())};
    sum_parts(parts, plan.bands(), sums_in(dbias, gradient.dbias.dtype(), gradient.accumulates));
  }
}

}  // namespace kiln::ops
