/// @file
/// Optimizers that step a whole model at once. docs/operations/optim.md has the formulas.
///
/// The optimizers share these arguments:
/// - `grads` are only read. A tensor whose gradient is left out, as `Tensor()`, takes no step.
/// - `params` are updated.
/// - `masters`, if given, are updated instead of the params. The params then receive a copy, which may be
///   e5m2.
/// - `remainders`, if given, are i16. They are the low halves of f32 masters whose high halves are the bf16
///   params.
/// - `m` and `v` are the optimizer's state, which starts at 0.
/// - `skip` is a flag on the device. While it is not 0, nothing is done.
/// - `overflow` is a flag on the device, which may be `skip`. It is raised if a gradient is infinite or NaN.
///
/// A step that clips or has `overflow`, and every step of NovoGrad, is skipped if a gradient is not finite.
///
/// Each list has its own type: f32, f16 or bf16, except that v cannot be f16. Parameters and state of 16 bits
/// are rounded stochastically. With `round_to_nearest`, only v is.
#pragma once

#include <cstdint>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/ops/lists.hpp>
#include <kiln/ops/tensor_list.hpp>

namespace kiln::ops {

/// The variant of Adam's update. The two older formulas apply the bias correction to the step size instead of
/// the moments, and differ from each other in where eps is added.
enum class AdamFormula : std::uint8_t { usual, older_eps_outside_root, older_eps_inside_root };

/// The arguments of adam() and adam_undo().
struct AdamArgs {
  ListRef grads = {};
  ListRef params = {};
  ListRef masters = {};
  ListRef remainders = {};
  ListRef m = {};
  ListRef v = {};
  ListRef unscaled_grads = {};  ///< optional: receives the gradients after `scaling`. It may be `grads`
  Step step = {};
  Scalar lr = 1e-3;
  Scalar beta1 = 0.9;
  Scalar beta2 = 0.999;
  Scalar eps = 1e-8;
  Scalar weight_decay = 0;
  Scalar bias_correction = 1;  ///< or 0 for none
  bool decoupled = true;       ///< AdamW. Otherwise the decay is added to the gradient
  AdamFormula formula = AdamFormula::usual;

  /// Lets adam_undo() take the step back. An element whose squared gradient is not finite is then left as it
  /// is. Such an element raises `overflow` and, with masters, makes element 0 of its tensor's params
  /// infinite.
  bool reversible = false;

  Scaling scaling = {};
  const std::int32_t* skip = nullptr;
  std::int32_t* overflow = nullptr;
  Workspace workspace = {};
  bool round_to_nearest = false;
};

/// Takes one step of Adam or AdamW.
KILN_API void adam(Runtime& runtime, const AdamArgs& args, StreamRef stream = {});

/// Takes back, up to rounding, the reversible step that had these arguments. It does nothing if `overflow` is
/// given and is 0, or if `skip` is not 0.
KILN_API void adam_undo(Runtime& runtime, const AdamArgs& args, StreamRef stream = {});

/// The arguments of sgd().
struct SgdArgs {
  ListRef grads = {};
  ListRef params = {};
  ListRef masters = {};
  ListRef remainders = {};
  ListRef m = {};  ///< needed with momentum
  Step step = {};  ///< needed with dampening, which starts at step 2. It also seeds the rounding
  Scalar lr = 1e-3;
  Scalar momentum = 0;
  Scalar dampening = 0;
  Scalar weight_decay = 0;
  bool nesterov = false;
  bool decay_after_momentum = false;
  Scaling scaling = {};
  const std::int32_t* skip = nullptr;
  Workspace workspace = {};
  std::int32_t* overflow = nullptr;
  bool round_to_nearest = false;
};

/// Takes one step of stochastic gradient descent, optionally with momentum.
KILN_API void sgd(Runtime& runtime, const SgdArgs& args, StreamRef stream = {});

/// The arguments of adagrad().
struct AdagradArgs {
  ListRef grads = {};
  ListRef params = {};
  ListRef masters = {};
  ListRef remainders = {};
  ListRef v = {};  ///< the sums of squares
  Scalar lr = 1e-2;
  Scalar eps = 1e-10;
  Scalar weight_decay = 0;
  bool decoupled = false;
  Scaling scaling = {};
  const std::int32_t* skip = nullptr;
  Workspace workspace = {};
  std::int32_t* overflow = nullptr;
  Step step = {};  ///< optional: seeds the rounding of 16-bit lists
  bool round_to_nearest = false;
};

/// Takes one step of Adagrad.
KILN_API void adagrad(Runtime& runtime, const AdagradArgs& args, StreamRef stream = {});

/// The arguments of novograd().
struct NovoGradArgs {
  ListRef grads = {};
  ListRef params = {};
  ListRef masters = {};
  ListRef remainders = {};
  ListRef m = {};
  Tensor norms = {};  ///< the second moment: one f32 for each tensor, as a norm and not its square
  Step step = {};
  Scalar lr = 1e-3;
  Scalar beta1 = 0.9;
  Scalar beta2 = 0.999;
  Scalar eps = 1e-8;
  Scalar weight_decay = 0;
  Scalar bias_correction = 1;
  bool decoupled = true;
  bool grad_averaging = true;
  NormKind norm_kind = NormKind::l2;
  bool start_at_zero = false;  ///< if false, the norms start as those of the first gradients
  Scaling scaling = {};
  const std::int32_t* skip = nullptr;
  Workspace workspace = {};
  std::int32_t* overflow = nullptr;
  bool round_to_nearest = false;
};

/// Takes one step of NovoGrad.
KILN_API void novograd(Runtime& runtime, const NovoGradArgs& args, StreamRef stream = {});

/// The arguments of lamb() and lamb_updates().
struct LambArgs {
  ListRef grads = {};
  ListRef params = {};
  ListRef masters = {};
  ListRef remainders = {};
  ListRef m = {};
  ListRef v = {};
  ListRef updates = {};      ///< for `lamb_updates` alone. It may be `grads`
  Tensor param_norms = {};   ///< optional: each tensor's L2 norm before the step, or 0 if it takes none
  Tensor update_norms = {};  ///< optional: the L2 norm of each tensor's update
  Step step = {};
  Scalar lr = 1e-3;
  Scalar beta1 = 0.9;
  Scalar beta2 = 0.999;
  Scalar eps = 1e-6;
  Scalar weight_decay = 0.01;
  Scalar bias_correction = 1;
  bool decoupled = true;
  bool grad_averaging = true;
  bool always_adapt = false;  ///< NVLAMB: the trust ratio also applies where there is no decay
  Scaling scaling = {};
  const std::int32_t* skip = nullptr;
  Workspace workspace = {};
  std::int32_t* overflow = nullptr;
  bool round_to_nearest = false;
};

/// Takes one step of LAMB.
KILN_API void lamb(Runtime& runtime, const LambArgs& args, StreamRef stream = {});

/// Runs LAMB's first stage alone, for sharded tensors. It advances the moments, and writes the `updates`
/// instead of applying them. It clips as lamb() does, so each shard needs the norm of all shards' gradients
/// as `scaling.norm`.
///
/// If a tensor's gradient is left out, both its norms are 0 and no update is written. Leave such a tensor out
/// of lamb_apply() too. After a gradient that is not finite, the updates and their norms are NaN, and
/// lamb_apply() skips them.
KILN_API void lamb_updates(Runtime& runtime, const LambArgs& args, StreamRef stream = {});

/// The arguments of lamb_apply().
struct LambApplyArgs {
  ListRef updates = {};
  ListRef params = {};
  ListRef masters = {};
  ListRef remainders = {};
  ConstTensor param_norms = {};  ///< one f32 for each tensor
  ConstTensor update_norms = {};

  /// An optional i64 for each tensor, which is the index of the tensor's norm in `update_norms`.
  ConstTensor update_norm_indices = {};

  Scalar lr = 1e-3;
  Scalar weight_decay = 0.01;  ///< only tells where the trust ratio applies
  bool always_adapt = false;
  const std::int32_t* skip = nullptr;

  /// With a status word, a tensor whose index is bad is skipped and sets `status_bad_index`. Without one, the
  /// tensor becomes NaN.
  std::int32_t* status = nullptr;

  Workspace workspace = {};
  std::int32_t* overflow = nullptr;  ///< raised if a tensor is skipped because a norm is not finite
  bool round_to_nearest = false;
};

/// Runs LAMB's second stage: it applies the updates of lamb_updates(), given the norms of the whole tensors.
KILN_API void lamb_apply(Runtime& runtime, const LambApplyArgs& args, StreamRef stream = {});

}  // namespace kiln::ops
