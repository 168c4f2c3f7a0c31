#include <kiln/ops/halo.hpp>

#include "core/tensor.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/conv/operation.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr std::array<std::string_view, 4> layer_shapes = {"hidden, 1, 1, channels", "hidden, 3, 3, hidden",
                                                          "filters, 1, 1, hidden", "filters, 1, 1, channels"};
constexpr std::string_view hidden1_shape = "batch, hidden1_height, hidden1_width, hidden";
constexpr std::string_view hidden2_shape = "batch, y_height, y_width, hidden";
constexpr std::string_view block_output_shape = "batch, y_height, y_width, filters";

template <class Args>
constexpr std::array block_inputs = {
    input<&Args::x>("x", conv_input_rules),
    input<&Args::weight1>("weight1", image_rules(layer_shapes[0])),
    input<&Args::weight2>("weight2", image_rules(layer_shapes[1])),
    input<&Args::weight3>("weight3", image_rules(layer_shapes[2])),
    input<&Args::weight4>("weight4", image_rules(layer_shapes[3], true)),
    input<&Args::scale1>("scale1", channel_rules("hidden")),
    input<&Args::scale2>("scale2", channel_rules("hidden")),
    input<&Args::scale3>("scale3", channel_rules("filters")),
    input<&Args::scale4>("scale4", channel_rules("filters")),
};

template <class Args>
constexpr std::array block_options = {
    setting<&Args::options, &BottleneckOptions::stride>("stride", conv_stride_range),
    setting<&Args::options, &BottleneckOptions::stride_in_middle>("stride_in_middle"),
    setting<&Args::options, &BottleneckOptions::neighbours>("neighbours"),
    setting<&Args::options, &BottleneckOptions::portable>("portable"),
    workspace_argument<Args>(),
};

/// Holds the windows of a block's layers. With neighbours, an image that the 3 x 3 layer reads has a row of
/// theirs above and below its own, in place of the padding.
struct BlockWindows {
  explicit BlockWindows(const BottleneckOptions& options)
      : neighbours(options.neighbours),
        halo(neighbours != nullptr ? 1 : 0),
        first(square(1, options.stride_in_middle ? 1 : options.stride)),
        middle(square(3, options.stride_in_middle ? options.stride : 1)),
        shortcut(square(1, options.stride)) {}

  static Window square(int taps, int stride) {
    const WindowAxis axis{taps, stride, taps / 2, 0, 1};
    return {axis, axis};
  }

  /// Returns the middle window with so many more rows of padding, if there are halos.
  [[nodiscard]] Window middle_with_halos(int more_padding) const {
    Window window = middle;
    window.down.padding += halo * more_padding;
    return window;
  }

  [[nodiscard]] Image own_rows(const Image& image) const {
    return rows_of(image, halo, image.rows - 2 * halo);
  }

  void fill_halos(const ConvSteps& steps, const Image& image) const {
    if (neighbours != nullptr && !steps.only_counts()) {
      const Tensor rows(image.data, DType::bf16, {image.samples, image.rows, image.cols, image.channels},
                        {image.sample_stride, image.row_stride, image.col_stride, 1});
      halo_exchange(steps.call().runtime(), {.x = rows, .neighbours = neighbours}, steps.call().stream());
    }
  }

  Neighbours* neighbours;
  int halo;
  Window first;
  Window middle;
  Window last = square(1, 1);
  Window shortcut;
};

template <class Op>
void find_block_sizes(Checked<Op>& a) {
  if (a->x.rank() == 4) {
    const BlockWindows windows(a->options);
    const Dims& x = a->x.shape();
    a.set_size("hidden1_height", output_side(x[1], windows.first.down) + std::int64_t{2} * windows.halo);
    a.set_size("hidden1_width", output_side(x[2], windows.first.across));
    a.set_size("y_height", output_side(x[1], windows.shortcut.down));
    a.set_size("y_width", output_side(x[2], windows.shortcut.across));
  }
}

template <class Op>
void check_block(const Checked<Op>& a, bool has_more_of_layer4) {
  check_conv_tensors(a, a->x.dtype());
  if (!a->weight4.has_value() && (a->options.stride != 1 || a.size("filters") != a.size("channels"))) {
    refuse(a, "weight4 is required, because the block has a stride or changes the channels");
  }
  if (has_more_of_layer4 || a->scale4.has_value()) {
    a.require("weight4");
  }
  if (a->options.neighbours != nullptr) {
    a->options.neighbours->check();
    if (a.size("height") == 0 || a.size("height") % a->options.stride != 0) {
      refuse(a, "x has {} rows, but with neighbours must have a positive multiple of the stride, {}",
             a.size("height"), a->options.stride);
    }
  }
}

struct Bottleneck : ConvOperation<Bottleneck, Pass::forward> {
  using Args = BottleneckArgs;
  static constexpr std::string_view name = "bottleneck";
  static constexpr std::string_view summary = "a bottleneck block of ResNet, with frozen batch norms";

  static constexpr auto arguments =
      concatenate(block_inputs<Args>,
                  std::array{
                      input<&Args::bias1>("bias1", channel_rules("hidden")),
                      input<&Args::bias2>("bias2", channel_rules("hidden")),
                      input<&Args::bias3>("bias3", channel_rules("filters")),
                      input<&Args::bias4>("bias4", channel_rules("filters")),
                      output<&Args::y>("y", image_rules(block_output_shape)),
                      output<&Args::hidden1>("hidden1", image_rules(hidden1_shape)),
                      output<&Args::hidden2>("hidden2", image_rules(hidden2_shape)),
                  },
                  block_options<Args>);

  static void find_sizes(Checked<Bottleneck>& a) { find_block_sizes(a); }
  static void check(const Checked<Bottleneck>& a) { check_block(a, a->bias4.has_value()); }

  static void queue(ConvSteps& steps, const Args& a) {
    const auto layer = [&](const Image& input, const ConstTensor& weight, const Window& window,
                           const ConstTensor& scale, const ConstTensor& bias, const Image& output,
                           ConvEpilogue epilogue) {
      epilogue.scale = channel_values_of(scale);
      epilogue.bias = channel_values_of(bias);
      steps.convolve(input, steps.image(weight), window, epilogue, output);
    };
    constexpr ConvEpilogue relu{.relu = true};

    const BlockWindows windows(a.options);
    const Image x = steps.image(a.x);
    const Image hidden1 = steps.image(a.hidden1, Use::write);
    const Image hidden2 = steps.image(a.hidden2, Use::write);
    const Image y = steps.image(a.y, Use::write);
    layer(x, a.weight1, windows.first, a.scale1, a.bias1, windows.own_rows(hidden1), relu);
    windows.fill_halos(steps, hidden1);
    layer(hidden1, a.weight2, windows.middle_with_halos(-1), a.scale2, a.bias2, hidden2, relu);
    if (a.weight4.has_value()) {
      layer(x, a.weight4, windows.shortcut, a.scale4, a.bias4, y, {});
    }
    layer(hidden2, a.weight3, windows.last, a.scale3, a.bias3, y,
          {.side = a.weight4.has_value() ? y : x, .side_use = SideInput::residual, .relu = true});
  }
};

struct BottleneckBackward : ConvOperation<BottleneckBackward, Pass::backward> {
  using Args = BottleneckBackwardArgs;
  static constexpr std::string_view name = "bottleneck_backward";
  static constexpr std::string_view summary = "the gradients of bottleneck, which repeat bit for bit";

  static constexpr auto arguments =
      concatenate(block_inputs<Args>,
                  std::array{
                      input<&Args::dy>("dy", pixel_run_rules(block_output_shape)),
                      input<&Args::y>("y", pixel_run_rules(block_output_shape)),
                      input<&Args::hidden1>("hidden1", image_rules(hidden1_shape)),
                      input<&Args::hidden2>("hidden2", image_rules(hidden2_shape)),
                      output<&Args::dx>("dx", image_rules(conv_input_rules.shape, true)),
                      update<&Args::dweight1>("dweight1", weight_gradient_rules(layer_shapes[0])),
                      update<&Args::dweight2>("dweight2", weight_gradient_rules(layer_shapes[1])),
                      update<&Args::dweight3>("dweight3", weight_gradient_rules(layer_shapes[2])),
                      update<&Args::dweight4>("dweight4", weight_gradient_rules(layer_shapes[3])),
                      setting<&Args::accumulate>("accumulate"),
                  },
                  block_options<Args>);

  static void find_sizes(Checked<BottleneckBackward>& a) { find_block_sizes(a); }
  static void check(const Checked<BottleneckBackward>& a) { check_block(a, a->dweight4.has_value()); }

  /// Each dz is the gradient of a layer's bare convolution. The epilogue of one layer's input gradient takes
  /// that back through the ReLU and the scale of the layer before.
  static void queue(ConvSteps& steps, const Args& a) {
    const auto through_layer = [](const Image& output, const ConstTensor& scale) {
      return ConvEpilogue{.scale = channel_values_of(scale), .side = output, .side_use = SideInput::gate};
    };
    const auto plus = [](const Image& residual) {
      return ConvEpilogue{.side = residual, .side_use = SideInput::residual};
    };

    const BlockWindows windows(a.options);
    const Image x = steps.image(a.x);
    const Image hidden1 = steps.image(a.hidden1);
    const Image hidden2 = steps.image(a.hidden2);
    const Image dy = steps.image(a.dy);
    const Image dz3 = steps.temporary(dy);
    const Image dz4 = steps.temporary(dy);
    steps.undo_epilogue({.dy = dy,
                         .y = steps.image(a.y),
                         .outputs = {dz3, dz4},
                         .scales = {channel_values_of(a.scale3), channel_values_of(a.scale4)}});

    const Image dz2 = steps.temporary(rows_of(hidden2, 0, hidden2.rows + 2 * windows.halo));
    steps.find_input_gradient(dz3, steps.image(a.weight3), windows.last, through_layer(hidden2, a.scale2),
                              windows.own_rows(dz2));
    steps.find_weight_gradient(dz3, hidden2, windows.last, a.dweight3, a.accumulate);

    // A row of halo above dz2 is the gradient of one more output, which starts a stride higher.
    const Image dz1 = steps.temporary(windows.own_rows(hidden1));
    windows.fill_halos(steps, dz2);
    steps.find_weight_gradient(windows.own_rows(dz2), hidden1, windows.middle_with_halos(-1), a.dweight2,
                               a.accumulate);
    steps.find_input_gradient(dz2, steps.image(a.weight2),
                              windows.middle_with_halos(windows.middle.down.stride),
                              through_layer(windows.own_rows(hidden1), a.scale1), dz1);

    steps.find_weight_gradient(dz1, x, windows.first, a.dweight1, a.accumulate);
    steps.find_weight_gradient(dz4, x, windows.shortcut, a.dweight4, a.accumulate);
    if (a.dx.has_value()) {
      const Image dx = steps.image(a.dx, Use::write);
      const bool has_layer4 = a.weight4.has_value();
      steps.find_input_gradient(dz1, steps.image(a.weight1), windows.first,
                                has_layer4 ? ConvEpilogue{} : plus(dz4), dx);
      if (has_layer4) {
        steps.find_input_gradient(dz4, steps.image(a.weight4), windows.shortcut, plus(dx), dx);
      }
    }
  }
};

}  // namespace

Operations bottleneck_operations() {
  return operations_of<Bottleneck, BottleneckBackward>();
}

void bottleneck(Runtime& runtime, const BottleneckArgs& args, StreamRef stream) {
  run<Bottleneck>(runtime, args, stream);
}

void bottleneck_backward(Runtime& runtime, const BottleneckBackwardArgs& args, StreamRef stream) {
  run<BottleneckBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const BottleneckArgs& args, StreamRef stream) {
  return workspace_bytes_of<Bottleneck>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const BottleneckBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<BottleneckBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
