// Defines batch norm, its steps and group norm, each with its backward pass.
#include <algorithm>
#include <optional>

#include <kiln/ops/channel_norm.hpp>

#include "core/tensor.hpp"
#include "ops/channel_norm/one_pass.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

static_assert(static_cast<int>(DType::f16) == static_cast<int>(FloatType::f16) &&
              static_cast<int>(DType::bf16) == static_cast<int>(FloatType::bf16));

constexpr TensorRules per_channel{.shape = "channels", .optional = true};
constexpr TensorRules channel_statistic{.shape = "channels", .types = DType::f32, .optional = true};

template <class A>
constexpr bool is_group_norm = requires(A args) { args.groups; };

template <class A>
constexpr bool is_channel_backward = requires(A args) { args.dy; };

/// Declares what both passes of both norms have. The columns of x are its channels, and its pixels too if
/// those come last.
template <class A>
constexpr auto channel_layer_arguments() {
  return std::array{input<&A::x>("x", {.shape = "outer..., inner..."}),
                    input<&A::weight>("weight", per_channel), input<&A::bias>("bias", per_channel),
                    choice<&A::channels>("channels", "first last"), workspace_argument<A>()};
}

/// Declares that a step, which is given the arguments of the whole pass, leaves some outputs as they are.
template <std::size_t Count>
constexpr auto with_outputs_kept(std::array<ArgumentSpec, Count> arguments) {
  for (ArgumentSpec& argument : arguments) {
    argument.use = argument.use == Use::write ? Use::update : argument.use;
  }
  return arguments;
}

AnyVector any_vector(const Rows& vector) {
  return {vector.as(), static_cast<FloatType>(vector.dtype)};
}

/// Returns a view of [batch, channels, pixels...] as [batch, pixels..., channels].
template <class Void>
BasicTensor<Void> with_channels_last(const BasicTensor<Void>& tensor) {
  if (!tensor.has_value() || tensor.rank() < 2) {
    return tensor;
  }
  const auto rotated = [](const Dims& dims) {
    std::array<std::int64_t, Dims::max_rank> values{};
    std::rotate(values.begin() + 1, values.begin() + 2, std::ranges::copy(dims, values.begin()).out);
    return Dims(std::span(values).first(dims.rank()));
  };
  return {tensor.data(), tensor.dtype(), rotated(tensor.shape()), rotated(tensor.strides())};
}

/// Has the members that all these operations share. `A` is the argument struct of a whole pass.
template <class A>
struct ChannelOperation {
  static constexpr bool is_group = is_group_norm<A>;
  static constexpr Pass pass = is_channel_backward<A> ? Pass::backward : Pass::forward;
  static constexpr std::string_view activation = is_group ? "silu" : "relu";

  using Args = A;
  static constexpr std::string_view common_problems =
      is_group ? "dtype=bf16 channels_last=true silu=true" : "dtype=bf16 channels_last=true relu=true";

  static constexpr auto fields = [] {
    constexpr std::array shared = {
        dtype_field("dtype", {.of = "x"}),
        flag_field(
            "channels_last",
            {.of = "channels", .fallback = "false", .meaning = "whether the channels are last in memory"}),
        flag_field(activation, {.fallback = "false", .meaning = "whether it is fused"})};
    if constexpr (is_group) {
      return shared;
    } else {
      return concatenate(shared, std::array{flag_field("residual", {.fallback = "false"})});
    }
  }();

  /// Lets the kernels for channels last take PyTorch's `channels_last` format, whose shape has them first.
  template <class OwnArgs>
  static std::optional<OwnArgs> rearrange(const OwnArgs& args) {
    const ConstTensor& x = args.x;
    if (args.channels != Channels::first || x.rank() < 3 || x.strides()[1] != 1 || x.size() == 0 ||
        x.shape()[1] == 1 || x.size() == x.shape()[0] * x.shape()[1]) {
      return std::nullopt;
    }

    OwnArgs last = args;
    last.channels = Channels::last;
    bool shapes_agree = true;
    const auto rotate = [&](auto&... tensors) {
      ((shapes_agree = shapes_agree && (!tensors.has_value() || tensors.shape() == x.shape())), ...);
      ((tensors = with_channels_last(tensors)), ...);
    };
    if constexpr (pass == Pass::forward) {
      rotate(last.x, last.y);
    } else {
      rotate(last.x, last.dy, last.dx);
    }
    if constexpr (!is_group) {
      rotate(last.residual);
    }
    if constexpr (!is_group && pass == Pass::backward) {
      rotate(last.dresidual);
    }

    // A mismatch should be reported in the shapes that the caller gave.
    return shapes_agree ? std::optional(last) : std::nullopt;
  }

  template <class Op>
  static void find_sizes(Checked<Op>& a) {
    const Dims& shape = a->x.shape();
    if (!a->x.has_value()) {
      a.require("x");
    }
    if (shape.rank() < 2) {
      refuse(a, "x has the shape {}, but needs at least a batch axis and a channel axis", to_string(shape));
    }

    // Without pixel axes the two layouts are the same, and the kernels for channels last are the faster.
    const bool is_last = a->channels == Channels::last || shape.rank() == 2;
    const std::int64_t channels = shape[is_last ? shape.rank() - 1 : 1];
    a.set_rank("inner", is_last ? 1 : shape.rank() - 1);
    a.set_size("channels", channels);

    if constexpr (is_group) {
      if (a->groups == 0) {
        refuse(a, "groups is required, but was left out");
      }
      if (a->groups < 1 || channels % a->groups != 0) {
        refuse(a, "groups is {}, but must divide the {} channels of x", a->groups, channels);
      }
      a.set_size("batch", shape[0]);
      a.set_size("groups", a->groups);
    }
  }

  template <class Op>
  static void check(Checked<Op>& a) {
    a.problem.set("channels_last", a->channels == Channels::last || a->x.rank() == 2);
    if constexpr (!is_group && pass == Pass::forward) {
      if (!a->training) {
        a.require("running_mean");
        a.require("running_variance");
      }
    } else if constexpr (!is_group) {
      if (a->relu && a.has("dresidual")) {
        a.require("residual");
      }
    }
  }

  template <class Op>
  static ChannelOptions options_of(const Problem<Op>& p) {
    const bool has_relu = p.flag_if_declared("relu");
    const ChannelActivation other =
        p.flag_if_declared("silu") ? ChannelActivation::silu : ChannelActivation::none;
    return {is_group,
            pass,
            p.dtype("dtype"),
            p.flag("channels_last"),
            has_relu ? ChannelActivation::relu : other,
            p.flag_if_declared("residual") && (has_relu || pass == Pass::forward)};
  }

  template <class Op>
  static std::vector<KernelName> kernels(const Problem<Op>& p, const Gpu& gpu) {
    std::vector<KernelName> all = two_pass_kernels(options_of(p));
    if constexpr (is_group) {
      all.push_back(one_pass_kernel(options_of(p), false));
      all.push_back(one_pass_kernel(options_of(p), gpu.has_clusters()));
    }
    return all;
  }

  template <class Op>
  static std::size_t usual_scratch_bytes(const Problem<Op>& /*p*/, const Gpu& /*gpu*/) {
    return std::size_t{4} << 20U;
  }

  template <class Op>
  static std::size_t workspace_bytes(const Call& call, const Checked<Op>& a) {
    const ChannelWork work = work_of(a);
    return std::max(TwoPasses::most_scratch_bytes(call, work), is_group ? most_one_pass_bytes(work) : 0);
  }

  template <class Op>
  static ChannelWork work_of(const Checked<Op>& a) {
    ChannelWork work(options_of(a.problem), a->x.shape(), a->workspace);
    work.layer.weight = any_vector(a["weight"]);
    work.layer.bias = any_vector(a["bias"]);
    work.layer.mean = a["mean"].template as<float>();
    work.layer.rstd = a["rstd"].template as<float>();
    work.take(work.pass.x, a["x"]);

    if constexpr (pass == Pass::forward) {
      work.layer.eps = a->eps;
      work.take(work.pass.y, a["y"]);
    } else {
      work.take(work.pass.dy, a["dy"]);
      work.take(work.pass.y, a["dx"]);
      work.merge.dweight = any_vector(a["dweight"]);
      work.merge.dbias = any_vector(a["dbias"]);
    }

    if constexpr (is_group) {
      work.layer.group_size = std::max<std::int64_t>(work.layer.channels / a->groups, 1);
    } else {
      work.take(work.pass.residual, a["residual"]);
      work.training = a->training;
      work.communicator = a->communicator;
    }

    if constexpr (!is_group && pass == Pass::forward) {
      work.merge.running_mean = any_vector(a["running_mean"]);
      work.merge.running_variance = any_vector(a["running_variance"]);
      work.merge.variance = a["variance"].template as<float>();
      work.merge.momentum = a->momentum;
      work.merge.needs_two_values = true;
    } else if constexpr (!is_group) {
      work.take(work.pass.dresidual, a["dresidual"]);
      work.averages = a->average_over_ranks;
    }
    return work;
  }

  /// Runs a whole pass. Without channels there is nothing to write.
  template <class Op>
  static void run(const Call& call, const Checked<Op>& a) {
    const ChannelWork work = work_of(a);
    if constexpr (!is_group && pass == Pass::forward) {
      if (a->training && work.layer.channels > 0 && a->x.size() == work.layer.channels &&
          rank_count(call, work) <= 1) {
        refuse(a,
               "x has the shape {}, which is one value for each channel, but training needs more than one. "
               "Drop a "
               "last batch of one sample, or set training to false",
               to_string(a->x.shape()));
      }
    }
    if (work.layer.channels > 0 && !(is_group && try_one_pass(call, work))) {
      TwoPasses(call, work).run();
    }
  }
};

struct BatchNorm : ChannelOperation<BatchNormArgs> {
  static constexpr std::string_view name = "batch_norm";
  static constexpr std::string_view summary = "batch norm, whole or in steps";
  static constexpr auto arguments =
      concatenate(channel_layer_arguments<Args>(),
                  std::array{
                      input<&Args::residual>("residual", {.type_of = "x", .optional = true}),
                      output<&Args::y>("y", {.type_of = "x", .may_be = "x residual"}),
                      update<&Args::mean>("mean", channel_statistic),
                      update<&Args::rstd>("rstd", channel_statistic),
                      update<&Args::variance>("variance", channel_statistic),
                      update<&Args::running_mean>("running_mean", per_channel),
                      update<&Args::running_variance>("running_variance", per_channel),
                      setting<&Args::training>("training"),
                      setting<&Args::momentum>("momentum", range::fraction),
                      setting<&Args::eps>("eps", range::not_negative),
                      setting<&Args::relu>("relu"),
                      setting<&Args::communicator>("communicator"),
                  });
};

struct BatchNormBackward : ChannelOperation<BatchNormBackwardArgs> {
  static constexpr std::string_view name = "batch_norm_backward";
  static constexpr std::string_view summary = "the gradients of batch_norm, whole or in steps";
  static constexpr auto arguments = concatenate(
      channel_layer_arguments<Args>(),
      std::array{
          input<&Args::dy>("dy", {.type_of = "x"}),
          input<&Args::residual>("residual", {.type_of = "x", .optional = true}),
          input<&Args::mean>("mean", {.shape = "channels", .types = DType::f32}),
          input<&Args::rstd>("rstd", {.shape = "channels", .types = DType::f32}),
          output<&Args::dx>("dx", {.type_of = "x", .optional = true, .may_be = "x dy"}),
          output<&Args::dresidual>("dresidual", {.type_of = "x", .optional = true, .may_be = "dy residual"}),
          output<&Args::dweight>("dweight", per_channel),
          output<&Args::dbias>("dbias", per_channel),
          setting<&Args::training>("training"),
          setting<&Args::relu>("relu"),
          setting<&Args::communicator>("communicator"),
          setting<&Args::average_over_ranks>("average_over_ranks"),
      });
};

/// Has the members of a step of the pass `Whole`. Any step but the first needs the `mean` and `rstd` of an
/// earlier one.
template <class Whole>
struct BatchNormStep : Whole {
  static constexpr std::string_view recorded_as = Whole::name;

  template <class Op>
  static void check(Checked<Op>& a) {
    Whole::check(a);
    if (a->communicator != nullptr || !a->training) {
      refuse(a, "a step takes no communicator, and is only for training");
    }
    if (!requires { a->record; } && a.size("channels") > 0 && (!a.has("mean") || !a.has("rstd"))) {
      refuse(a, "mean and rstd are required, since they lead from one step to the next");
    }
    if constexpr (requires { a->records; }) {
      if (a.size("ranks") == 0) {
        refuse(a, "records has the shape {}, but needs at least one rank", to_string(a->records.shape()));
      }
    }
  }

  template <class Op>
  static void find_sizes(Checked<Op>& a) {
    Whole::find_sizes(a);
    if constexpr (!std::is_same_v<typename Op::Args, typename Whole::Args>) {
      a.set_size("record", 2 * a.size("channels") + 1);
    }
  }

  template <class Op>
  static void run(const Call& call, const Checked<Op>& a) {
    if (const ChannelWork work = Whole::work_of(a); work.layer.channels > 0) {
      Op::run_step(TwoPasses(call, work), a);
    }
  }
};

/// The first step of a pass writes this rank's record.
template <class Whole>
struct SummarizeRank : BatchNormStep<Whole> {
  struct Args : Whole::Args {
    Tensor record = {};
  };

  static constexpr std::string_view name =
      Whole::pass == Pass::forward ? "batch_norm_statistics" : "batch_norm_backward_reduce";
  static constexpr std::string_view summary = "one rank's record, as the first step of a pass";
  static constexpr auto arguments =
      concatenate(with_outputs_kept(Whole::arguments),
                  std::array{output<&Args::record>(
                      "record", {.shape = "record", .match = Match::count, .types = DType::f32})});

  static void run_step(const TwoPasses& passes, const Checked<SummarizeRank>& a) {
    passes.summarize(passes.reduce(), a["record"].template as<float>());
  }
};

/// The second step of a pass takes the records of all ranks.
template <class Whole>
struct UseRecords : BatchNormStep<Whole> {
  struct Args : Whole::Args {
    ConstTensor records = {};
  };

  static constexpr std::string_view name =
      Whole::pass == Pass::forward ? "batch_norm_merge" : "batch_norm_backward_apply";
  static constexpr std::string_view summary = "the step of a pass that takes all ranks' records";
  static constexpr auto arguments = concatenate(
      with_outputs_kept(Whole::arguments),
      std::array{input<&Args::records>(
          "records", {.shape = "ranks..., record", .types = DType::f32, .strides = Strides::dense})});

  static void run_step(const TwoPasses& passes, const Checked<UseRecords>& a) {
    const Records ranks{a["records"].template as<const float>(), a.size("ranks")};
    if constexpr (Whole::pass == Pass::forward) {
      passes.use_moments(ranks, Statistics::from_records);
    } else {
      passes.finish_gradients(ranks, true);
    }
  }
};

struct BatchNormApply : BatchNormStep<BatchNorm> {
  static constexpr std::string_view name = "batch_norm_apply";
  static constexpr std::string_view summary = "y from the mean and rstd, as the last step of batch_norm";

  static void run_step(const TwoPasses& passes, const CheckedArguments& /*a*/) {
    passes.use_moments({}, Statistics::given);
    passes.apply();
  }
};

struct GroupNorm : ChannelOperation<GroupNormArgs> {
  static constexpr std::string_view name = "group_norm";
  static constexpr std::string_view summary = "group norm";
  static constexpr TensorRules statistic{
      .shape = "batch, groups", .types = DType::f32, .optional = true, .strides = Strides::dense};
  static constexpr auto arguments =
      concatenate(channel_layer_arguments<Args>(), std::array{
                                                       output<&Args::y>("y", {.type_of = "x", .may_be = "x"}),
                                                       update<&Args::mean>("mean", statistic),
                                                       update<&Args::rstd>("rstd", statistic),
                                                       setting<&Args::groups>("groups"),
                                                       setting<&Args::eps>("eps", range::not_negative),
                                                       setting<&Args::silu>("silu"),
                                                   });
};

struct GroupNormBackward : ChannelOperation<GroupNormBackwardArgs> {
  static constexpr std::string_view name = "group_norm_backward";
  static constexpr std::string_view summary = "the gradients of group_norm";
  static constexpr TensorRules statistic{
      .shape = "batch, groups", .types = DType::f32, .strides = Strides::dense};
  static constexpr auto arguments =
      concatenate(channel_layer_arguments<Args>(),
                  std::array{
                      input<&Args::dy>("dy", {.type_of = "x"}),
                      input<&Args::mean>("mean", statistic),
                      input<&Args::rstd>("rstd", statistic),
                      output<&Args::dx>("dx", {.type_of = "x", .optional = true, .may_be = "x dy"}),
                      output<&Args::dweight>("dweight", per_channel),
                      output<&Args::dbias>("dbias", per_channel),
                      setting<&Args::groups>("groups"),
                      setting<&Args::silu>("silu"),
                  });
};

}  // namespace

Operations channel_norm_operations() {
  return operations_of<BatchNorm, BatchNormBackward, GroupNorm, GroupNormBackward, SummarizeRank<BatchNorm>,
                       UseRecords<BatchNorm>, BatchNormApply, SummarizeRank<BatchNormBackward>,
                       UseRecords<BatchNormBackward>>();
}

void batch_norm(Runtime& runtime, const BatchNormArgs& args, StreamRef stream) {
  run<BatchNorm>(runtime, args, stream);
}

void batch_norm_backward(Runtime& runtime, const BatchNormBackwardArgs& args, StreamRef stream) {
  run<BatchNormBackward>(runtime, args, stream);
}

void batch_norm_statistics(Runtime& runtime, const BatchNormArgs& args, const Tensor& record,
                           StreamRef stream) {
  run<SummarizeRank<BatchNorm>>(runtime, {args, record}, stream);
}

void batch_norm_merge(Runtime& runtime, const BatchNormArgs& args, const ConstTensor& records,
                      StreamRef stream) {
  run<UseRecords<BatchNorm>>(runtime, {args, records}, stream);
}

void batch_norm_apply(Runtime& runtime, const BatchNormArgs& args, StreamRef stream) {
  run<BatchNormApply>(runtime, args, stream);
}

void batch_norm_backward_reduce(Runtime& runtime, const BatchNormBackwardArgs& args, const Tensor& record,
                                StreamRef stream) {
  run<SummarizeRank<BatchNormBackward>>(runtime, {args, record}, stream);
}

void batch_norm_backward_apply(Runtime& runtime, const BatchNormBackwardArgs& args,
                               const ConstTensor& records, StreamRef stream) {
  run<UseRecords<BatchNormBackward>>(runtime, {args, records}, stream);
}

void group_norm(Runtime& runtime, const GroupNormArgs& args, StreamRef stream) {
  run<GroupNorm>(runtime, args, stream);
}

void group_norm_backward(Runtime& runtime, const GroupNormBackwardArgs& args, StreamRef stream) {
  run<GroupNormBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const BatchNormArgs& args, StreamRef stream) {
  return workspace_bytes_of<BatchNorm>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const BatchNormBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<BatchNormBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const GroupNormArgs& args, StreamRef stream) {
  return workspace_bytes_of<GroupNorm>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const GroupNormBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<GroupNormBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
