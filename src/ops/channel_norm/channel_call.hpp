#pragma once

#include "ops/channel_norm/check.hpp"
#include "ops/common/scratch.hpp"

namespace kiln::ops {

/// Sums the `records` of all slabs into dweight and dbias, times `scale`, and into a `record`: whichever of
/// the three are wanted.
void launch_parameter_totals(const Call& call, const CheckedChannelNorm& checked, const ChannelLayer& layer,
                             Records records, float scale = 1, float* record = nullptr);

/// The steps of which either norm is made if it takes two passes, with their scratch memory.
class ChannelCall {
 public:
  ChannelCall(Runtime& runtime, const CheckedChannelNorm& checked, StreamRef stream);

  /// For any alignment, and any smaller batch.
  static std::size_t most_scratch_bytes(Runtime& runtime, const CheckedChannelNorm& checked,
                                        StreamRef stream);

  /// The first pass over the elements, of the forward or the backward kind.
  [[nodiscard]] Records reduce() const;

  /// Makes one record of the bands'. Backward, it also writes this rank's dweight and dbias.
  void summarize(Records bands, float* record) const;

  /// The same, after which the communicator's ranks exchange those.
  [[nodiscard]] Records exchange(Records bands) const;

  void use_moments(Records records, Statistics statistics) const;
  void use_gradient_sums(Records records) const;
  void total_parameter_gradients(Records records, float scale = 1, float* record = nullptr) const;

  /// The second pass.
  void apply() const;

 private:
  void merge_groups(ChannelTask task, const ChannelMergeParams& params) const;

  const CheckedChannelNorm& checked_;
  Call call_;
  TilePlan bands_;
  std::int64_t ranks_;
  Scratch scratch_;  // the coefficients, the bands' records, this rank's, and all the ranks'
  ChannelLayer layer_;
  float* band_records_;
};

}  // namespace kiln::ops
