// Moves the tensors of a checkpoint between one open file and the device.
#pragma once

#include <span>

#include <kiln/ops/storage.hpp>

#include "storage/transfer.hpp"

namespace kiln::checkpoint {

/// These wait until they have finished. Tensors that are not dense go through a copy, one at a time.
void upload(Runtime& runtime, const storage::OpenFile& file, std::span<const ops::TensorAt<Tensor>> tensors,
            StreamRef stream);
void download(Runtime& runtime, const storage::OpenFile& file,
              std::span<const ops::TensorAt<ConstTensor>> tensors, StreamRef stream);

}  // namespace kiln::checkpoint
