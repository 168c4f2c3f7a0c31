#include <algorithm>

#include <kiln/ops/define/operation.hpp>

#include "core/fail.hpp"
#include "core/lazy.hpp"
#include "core/mutex.hpp"
#include "core/text.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

struct Registry {
  Registry() {
    for (const auto family : {
             norm_operations,
             norm_backward_operations,
             softmax_operations,
             cross_entropy_operations,
             focal_loss_operations,
             rope_operations,
             transducer_joint_operations,
             transducer_loss_operations,

             attention_operations,
             attention_backward_operations,
             attention_decode_operations,

             dense_operations,
             dense_backward_operations,

             conv_operations,
             bottleneck_operations,
             halo_operations,
             storage_operations,

             list_operations,
             optimizer_operations,
             list_update_operations,

             channel_norm_operations,
             index_operations,
             sparsity_operations,

             copy_operations,
             map_operations,
             formula_operations,
             embedding_operations,
             dropout_operations,
             sample_operations,
             rope_cache_operations,
             decode_linear_operations,
         }) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
  }

  Mutex mutex;
  Operations all;
};

Registry& registry() {
  return *made_once([] { return std::make_unique<Registry>(); });
}

const Operation* find_among(const Operations& operations, std::string_view name) {
  const auto found = std::ranges::find(operations, name, &Operation::name);
  return found != operations.end() ? *found : nullptr;
}

}  // namespace

std::vector<const Operation*> operations() {
  const std::scoped_lock lock(registry().mutex);
  return registry().all;
}

const Operation* find_operation(std::string_view name) {
  const std::scoped_lock lock(registry().mutex);
  return find_among(registry().all, name);
}

void register_operation(const Operation& operation) {
  if (!is_identifier(operation.name)) {
    fail(ErrorCode::invalid_argument, "'{}' cannot name an operation, because it is not an identifier",
         excerpt(operation.name));
  }

  const std::scoped_lock lock(registry().mutex);
  const Operation* const known = find_among(registry().all, operation.name);
  if (known == nullptr) {
    registry().all.push_back(&operation);
  } else if (known != &operation) {
    fail(ErrorCode::invalid_argument, "another operation is already called '{}'", operation.name);
  }
}

}  // namespace kiln::ops
