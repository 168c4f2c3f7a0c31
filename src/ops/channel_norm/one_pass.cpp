#include "ops/channel_norm/one_pass.hpp"

#include <bit>
#include <limits>
#include <numeric>

namespace kiln::ops {
namespace {

constexpr KernelFile channel_slices_file = shipped_file("channel_norm/slices.cu");

// The figures were measured on an H100.

/// With less of each pixel in a slice, much of what the memory delivers is another slice's.
constexpr std::int64_t least_pixel_bytes = 128;

/// A block with less spends most of its time on the reduction.
constexpr std::int64_t useful_band_bytes = 32 << 10;
constexpr std::int64_t least_band_pixels = 32;

constexpr std::int64_t most_grid_rows = 65535;
constexpr std::int64_t most_counted = std::numeric_limits<std::int32_t>::max();

class SlicePlanner {
 public:
  SlicePlanner(const ChannelWork& work, const Gpu& gpu, int largest_cluster)
      : work_(work),
        layer_(work.layer),
        gpu_(gpu),
        largest_cluster_(largest_cluster),
        pixels_(work.pass.pixels),
        is_last_(work.options.channels_last),
        is_forward_(work.options.pass == Pass::forward),
        element_bytes_(static_cast<std::int64_t>(size_of(work.options.dtype))),
        channels_(choose_channels()) {}

  [[nodiscard]] std::optional<SlicePlan> plan() const {
    if (channels_ == 0) {
      return std::nullopt;
    }

    // Blocks that take turns on a multiprocessor hide each other's waits. One that is alone loops instead.
    std::optional<std::int64_t> taking_turns;
    for (int blocks = most_slice_blocks(tensors(), work_.pack_size); blocks > 1 && !taking_turns; --blocks) {
      taking_turns = fewest_bands(blocks, max_cluster_blocks);
    }
    const auto fewest = taking_turns ? taking_turns : fewest_bands(1, largest_slice_cluster);
    if (!fewest) {
      return std::nullopt;
    }

    // A small batch is spread over more of the GPU.
    std::int64_t bands = *fewest;
    while (2 * bands <= most_bands(max_cluster_blocks) &&
           2 * bands * slices(channels_) <= gpu_.multiprocessors &&
           bands * useful_band_bytes <= slice_bytes(channels_)) {
      bands *= 2;
    }
    const std::int64_t pixels = band_pixels(bands);
    return fits_32_bits(pixels) ? std::optional(with_bands(divide_up(pixels_, pixels), pixels, !taking_turns))
                                : std::nullopt;
  }

 private:
  [[nodiscard]] std::int64_t slices(std::int64_t channels) const {
    return layer_.slabs * (layer_.channels / channels);
  }
  [[nodiscard]] int tensors() const { return is_forward_ ? 1 : 2; }
  [[nodiscard]] std::int64_t slice_bytes(std::int64_t channels) const {
    return tensors() * channels * pixels_ * element_bytes_;
  }

  /// Returns the channels of a slice, or 0 if no number suits. They are whole groups and whole packs, and as
  /// few as make for long enough runs of memory and large enough blocks.
  [[nodiscard]] std::int64_t choose_channels() const {
    const std::int64_t unit = std::lcm(layer_.group_size, is_last_ ? work_.pack_size : 1);
    std::int64_t chosen = 0;
    for (std::int64_t channels = unit; channels <= slice_threads; channels += unit) {
      const bool has_long_runs =
          !is_last_ || channels * element_bytes_ >= least_pixel_bytes || channels == layer_.channels;
      if (layer_.channels % channels == 0 && has_long_runs) {
        chosen = channels;
        if (slice_bytes(channels) >= useful_band_bytes || slices(channels) <= gpu_.multiprocessors) {
          break;
        }
      }
    }
    return chosen;
  }

  [[nodiscard]] std::int64_t most_bands(std::int64_t cluster) const {
    return gpu_.has_clusters() ? std::min({cluster, largest_cluster_, most_slice_bands(pixels_)}) : 1;
  }

  /// Returns the fewest bands with which a multiprocessor holds so many `blocks`. Clusters of other sizes
  /// than these leave too many multiprocessors over.
  [[nodiscard]] std::optional<std::int64_t> fewest_bands(int blocks, std::int64_t cluster) const {
    const std::int64_t static_bytes = static_slice_bytes(work_.options);
    for (const unsigned bands : {1U, 2U, 3U, 4U, 5U, 6U, 8U, 16U}) {
      if (bands <= most_bands(cluster) && (blocks > 1 || std::has_single_bit(bands)) &&
          static_bytes + dynamic_bytes(bands, band_pixels(bands)) <= shared_bytes_for(blocks, gpu_)) {
        return bands;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] std::int64_t band_pixels(std::int64_t bands) const {
    const std::int64_t pack_pixels = is_last_ ? 1 : work_.pack_size;
    return divide_up(pixels_, bands * pack_pixels) * pack_pixels;
  }

  [[nodiscard]] std::int64_t slots(std::int64_t pixels) const {
    return is_last_ ? divide_up(pixels, slice_threads / (channels_ / work_.pack_size))
                    : divide_up(pixels / work_.pack_size, slice_threads / channels_);
  }

  /// Counts the slots, the coefficients, and two buffers of two numbers for each group in each band.
  [[nodiscard]] std::int64_t dynamic_bytes(std::int64_t bands, std::int64_t pixels) const {
    const std::int64_t floats =
        slice_table_floats(static_cast<int>(channels_)) + 4 * bands * (channels_ / layer_.group_size);
    return tensors() * slots(pixels) * slice_threads * std::int64_t{access_bytes} +
           floats * std::int64_t{sizeof(float)};
  }

  /// The kernels count slices, channels and the way down a band of so many `pixels` without a sign.
  [[nodiscard]] bool fits_32_bits(std::int64_t pixels) const {
    const ChannelPassParams& pass = work_.pass;
    const auto [least, most] = std::minmax({pass.x.stride, pass.dy.stride, pass.y.stride});
    return slices(channels_) < most_counted && layer_.channels < most_counted &&
           (!is_last_ || (least >= 0 && most < most_counted / pixels));
  }

  [[nodiscard]] SlicePlan with_bands(std::int64_t bands, std::int64_t pixels, bool may_loop) const {
    const ChannelPassParams& pass = work_.pass;
    const std::int64_t all = slices(channels_);
    const auto count = [](std::int64_t value) { return static_cast<unsigned>(value); };
    const LaunchConfig config{.grid = {bands, std::min(all, most_grid_rows)},
                              .block = int{slice_threads},
                              .cluster = bands,
                              .shared_bytes = static_cast<std::size_t>(dynamic_bytes(bands, pixels))};
    return {{one_pass_kernel(work_.options, bands > 1), config},
            {layer_, pass.x, pass.dy, pass.y, nullptr, count(all), count(layer_.channels / channels_),
             count(channels_), count(pixels_), count(pixels), count(slots(pixels))},
            may_loop && (bands > max_cluster_blocks || bands * all > gpu_.multiprocessors / 2)};
  }

  const ChannelWork& work_;
  const ChannelLayer& layer_;
  Gpu gpu_;
  std::int64_t largest_cluster_;
  std::int64_t pixels_;
  bool is_last_;
  bool is_forward_;
  std::int64_t element_bytes_;
  std::int64_t channels_;
};

/// Returns a plan whose clusters the context can run, if there is one.
std::optional<SlicePlan> runnable_slices(const Call& call, const ChannelWork& work) {
  std::optional<SlicePlan> plan = plan_slices(work, call.gpu());
  if (plan && plan->bands() > 1) {
    if (const int limit = call.largest_cluster(plan->kernel); plan->bands() > limit) {
      plan = plan_slices(work, call.gpu(), limit);
    }
  }

  // The rows of a grid that loops all get about the same number of slices.
  if (plan && plan->loops) {
    const std::int64_t rows = call.resident_clusters<SliceParams>(*plan);
    if (rows == 0) {
      return std::nullopt;
    }
    plan->config.grid.y = divide_up(plan->params.slices, divide_up(plan->params.slices, rows));
  }
  return plan;
}

std::size_t band_record_bytes(const ChannelWork& work, std::int64_t bands) {
  return work.options.pass == Pass::backward
             ? sizeof(float) * work.layer.slabs * bands * work.layer.record_size()
             : 0;
}

}  // namespace

KernelName one_pass_kernel(const ChannelOptions& options, bool in_cluster) {
  return {channel_slices_file,
          options.pass == Pass::forward ? Literal("kiln::group_norm_slices")
                                        : Literal("kiln::group_norm_backward_slices"),
          options.dtype,
          options.widest_pack(),
          options.channels_last,
          options.activation,
          in_cluster};
}

std::optional<SlicePlan> plan_slices(const ChannelWork& work, const Gpu& gpu, int largest_cluster) {
  return SlicePlanner(work, gpu, largest_cluster).plan();
}

std::int64_t static_slice_bytes(const ChannelOptions& options) {
  const std::int64_t planes = options.channels_last ? options.widest_pack() : 1;
  const std::int64_t pairs = (planes + 1) * slice_threads + slice_padding_pairs;
  constexpr std::int64_t mailbox_bytes = 16;
  return 2 * pairs * std::int64_t{sizeof(float)} + mailbox_bytes;
}

std::int64_t most_slice_bands(std::int64_t pixels) {
  return std::clamp<std::int64_t>(pixels / least_band_pixels, 1, largest_slice_cluster);
}

bool try_one_pass(const Call& call, const ChannelWork& work) {
  const bool suits =
      work.pack_size > 1 && work.pass.y.data != nullptr && work.layer.slabs * work.pass.pixels > 0;
  std::optional<SlicePlan> plan = suits ? runnable_slices(call, work) : std::nullopt;
  if (!plan) {
    return false;
  }

  const Scratch records(call, work.workspace, band_record_bytes(work, plan->bands()));
  plan->params.records = records.as<float>();
  call.launch(*plan, plan->params);
  launch_parameter_totals(call, work, work.layer, {records.as<float>(), plan->bands()});
  return true;
}

std::size_t most_one_pass_bytes(const ChannelWork& work) {
  return band_record_bytes(work, most_slice_bands(work.pass.pixels));
}

}  // namespace kiln::ops
