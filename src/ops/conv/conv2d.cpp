#include "ops/conv/operation.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr std::string_view weight_shape = "filters, filter_height, filter_width, channels";
constexpr std::string_view output_shape = "batch, y_height, y_width, filters";

constexpr Range padding_range{0, 1 << 16, "from 0 to 65536"};

template <class Args>
constexpr std::array conv_options = {
    setting<&Args::options, &ConvOptions::stride>("stride", conv_stride_range),
    setting<&Args::options, &ConvOptions::padding>("padding", padding_range),
    setting<&Args::options, &ConvOptions::width_stride>("width_stride", conv_stride_range),
    setting<&Args::options, &ConvOptions::width_padding>("width_padding", padding_range),
    setting<&Args::options, &ConvOptions::relu>("relu"),
    setting<&Args::options, &ConvOptions::portable>("portable"),
    workspace_argument<Args>(),
};

Window window_of(const ConstTensor& weight, const ConvOptions& options) {
  const Image taps = image_of(weight);
  return {{taps.rows, options.stride, options.padding, 0, 1},
          {taps.cols, options.width_stride.value_or(options.stride),
           options.width_padding.value_or(options.padding), 0, 1}};
}

/// Works out the sides of y, if x and the weight have axes that they can be found from.
template <class Op>
void find_output_sides(Checked<Op>& a) {
  if (a->x.rank() != 4 || a->weight.rank() != 4) {
    return;
  }
  const Window window = window_of(a->weight, a->options);
  const std::int64_t height = output_side(a->x.shape()[1], window.down);
  const std::int64_t width = output_side(a->x.shape()[2], window.across);
  if (window.down.taps == 0 || window.across.taps == 0 || height == 0 || width == 0) {
    refuse(a, "a filter of {} by {} must have a tap, and must fit x's {} by {} pixels with their padding",
           a->weight.shape()[1], a->weight.shape()[2], a->x.shape()[1], a->x.shape()[2]);
  }
  a.set_size("y_height", height);
  a.set_size("y_width", width);
}

/// A step of the sum takes 64 channels, and would be nearly all zeros for a picture's 3. So the taps of a row
/// become more channels of one tap: in a copy of x with its padding, they are neighbours.
class FoldedTaps {
 public:
  FoldedTaps(const ConstTensor& x, const Window& window)
      : across_(window.across), folds_(x.shape()[3] <= 16 && window.across.taps > 1), window_(window) {
    if (folds_) {
      window_.across = {1, 1, 0, 0, 1};
    }
  }

  [[nodiscard]] const Window& window() const { return window_; }

  Image input(ConvSteps& steps, const ConstTensor& x) const {
    return folds_ ? folded(steps.padded_copy(x, across_.padding)) : steps.image(x);
  }

  Image weight(ConvSteps& steps, const ConstTensor& weight) const {
    return folds_ ? folded(steps.padded_copy(weight)) : steps.image(weight);
  }

 private:
  [[nodiscard]] Image folded(Image image) const {
    image.channels *= across_.taps;
    return cols_of(image, 0, (image.cols - across_.taps) / across_.stride + 1, across_.stride);
  }

  WindowAxis across_;
  bool folds_;
  Window window_;
};

struct Conv2d : ConvOperation<Conv2d, Pass::forward> {
  using Args = Conv2dArgs;
  static constexpr std::string_view name = "conv2d";
  static constexpr std::string_view summary = "a convolution with its scale, bias, residual, ReLU and mask";

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::x>("x", conv_input_rules),
          input<&Args::weight>("weight", image_rules(weight_shape)),
          input<&Args::scale>("scale", channel_rules("filters")),
          input<&Args::bias>("bias", channel_rules("filters")),
          input<&Args::residual>("residual", image_rules(output_shape, true)),
          input<&Args::mask>(
              "mask", {.shape = output_shape, .types = DType::u8, .optional = true, .strides = Strides::any}),
          output<&Args::y>("y", {.shape = output_shape,
                                 .types = conv_types,
                                 .type_of = "x",
                                 .may_be = "residual",
                                 .strides = Strides::any}),
      },
      conv_options<Args>);

  static void find_sizes(Checked<Conv2d>& a) { find_output_sides(a); }

  static void queue(ConvSteps& steps, const Args& a) {
    if (a.y.size() == 0) {
      return;
    }
    const FoldedTaps taps(a.x, window_of(a.weight, a.options));
    const Image x = taps.input(steps, a.x);
    const Image weight = taps.weight(steps, a.weight);
    const ConvEpilogue epilogue{channel_values_of(a.scale),
                                channel_values_of(a.bias),
                                steps.image(a.residual),
                                steps.image(a.mask),
                                a.residual.has_value() ? SideInput::residual : SideInput::none,
                                a.options.relu};
    steps.convolve(x, weight, taps.window(), epilogue, steps.image(a.y, Use::write));
  }
};

struct Conv2dBackward : ConvOperation<Conv2dBackward, Pass::backward> {
  using Args = Conv2dBackwardArgs;
  static constexpr std::string_view name = "conv2d_backward";
  static constexpr std::string_view summary = "the gradients of conv2d, which repeat bit for bit";

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::x>("x", conv_input_rules),
          input<&Args::weight>("weight", image_rules(weight_shape)),
          input<&Args::dy>("dy", pixel_run_rules(output_shape)),
          input<&Args::y>("y", pixel_run_rules(output_shape, true)),
          input<&Args::scale>("scale", channel_rules("filters")),
          input<&Args::mask>("mask", {.shape = output_shape, .types = DType::u8, .optional = true}),
          output<&Args::dx>("dx", image_rules(conv_input_rules.shape, true)),
          update<&Args::dweight>("dweight", weight_gradient_rules(weight_shape)),
          update<&Args::dbias>("dbias", channel_rules("filters")),
          output<&Args::dresidual>("dresidual", pixel_run_rules(output_shape, true)),
          setting<&Args::accumulate>("accumulate"),
      },
      conv_options<Args>);

  static void find_sizes(Checked<Conv2dBackward>& a) { find_output_sides(a); }

  static void check(const Checked<Conv2dBackward>& a) {
    ConvOperation::check(a);
    if (a->options.relu) {
      a.require("y");
    }
  }

  /// Finds dbias and dresidual, and returns the gradient of the bare convolution.
  static Image undo_epilogue(ConvSteps& steps, const Args& a) {
    EpilogueGradient gradient{.dy = steps.image(a.dy), .dbias = a.dbias, .accumulates = a.accumulate};
    if (a.options.relu) {
      gradient.y = steps.image(a.y);
    } else {
      gradient.mask = steps.image(a.mask);
    }
    gradient.outputs[0] = steps.image(a.dresidual, Use::write);

    const bool drops = a.options.relu || a.mask.has_value();
    const bool needs_own = (a.dx.has_value() || a.dweight.has_value()) &&
                           (a.scale.has_value() || (drops && !a.dresidual.has_value()));
    if (needs_own) {
      gradient.outputs[1] = steps.temporary(gradient.dy);
      gradient.scales[1] = channel_values_of(a.scale);
    }
    if (needs_own || a.dresidual.has_value() || a.dbias.has_value()) {
      steps.undo_epilogue(gradient);
    }
    return needs_own || drops ? gradient.outputs.at(needs_own ? 1 : 0) : gradient.dy;
  }

  static void queue(ConvSteps& steps, const Args& a) {
    const Window window = window_of(a.weight, a.options);
    const Image dz = undo_epilogue(steps, a);
    if (a.dx.has_value()) {
      const Image weight = steps.image(a.weight);
      steps.find_input_gradient(dz, weight, window, {}, steps.image(a.dx, Use::write));
    }
    if (a.dweight.has_value()) {
      const FoldedTaps taps(a.x, window);
      steps.find_weight_gradient(dz, taps.input(steps, a.x), taps.window(), a.dweight, a.accumulate);
    }
  }
};

}  // namespace

Operations conv_operations() {
  return operations_of<Conv2d, Conv2dBackward>();
}

void conv2d(Runtime& runtime, const Conv2dArgs& args, StreamRef stream) {
  run<Conv2d>(runtime, args, stream);
}

void conv2d_backward(Runtime& runtime, const Conv2dBackwardArgs& args, StreamRef stream) {
  run<Conv2dBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const Conv2dArgs& args, StreamRef stream) {
  return workspace_bytes_of<Conv2d>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const Conv2dBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<Conv2dBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
