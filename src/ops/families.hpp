// Each of these returns the operations that one file defines. registry.cpp gathers them.
#pragma once

#include "ops/common/shipped.hpp"

namespace kiln::ops {

Operations norm_operations();
Operations norm_backward_operations();

Operations softmax_operations();
Operations cross_entropy_operations();
Operations focal_loss_operations();
Operations rope_operations();
Operations transducer_joint_operations();
Operations transducer_loss_operations();

Operations attention_operations();
Operations attention_backward_operations();
Operations attention_decode_operations();

Operations dense_operations();
Operations dense_backward_operations();

Operations conv_operations();
Operations bottleneck_operations();
Operations halo_operations();
Operations storage_operations();

Operations list_operations();
Operations optimizer_operations();
Operations list_update_operations();

Operations channel_norm_operations();
Operations index_operations();
Operations sparsity_operations();

Operations copy_operations();
Operations map_operations();
Operations formula_operations();
Operations embedding_operations();
Operations dropout_operations();
Operations sample_operations();
Operations rope_cache_operations();
Operations decode_linear_operations();

}  // namespace kiln::ops
