#include "prepared_lists.hpp"

#include <bit>

#include "arrays.hpp"
#include "calls.hpp"

namespace kiln::python {
namespace {

/// Passes `visit` each word of the fingerprint of `tensors`.
template <class Visit>
void for_each_word(std::span<const kiln_tensor> tensors, Visit visit) {
  for (const kiln_tensor& it : tensors) {
    visit(reinterpret_cast<std::intptr_t>(data_of(it)));
    visit(std::bit_cast<std::uint32_t>(it.dtype));
    visit(it.ndim);
    for (int axis = 0; axis < it.ndim; ++axis) {
      visit(it.shape[axis]);
      visit(it.strides != nullptr ? it.strides[axis] : INT64_MIN);
    }
  }
}

bool matches(const PreparedList::Fingerprint& words, std::span<const kiln_tensor> tensors) {
  std::size_t count = 0;
  bool is_same = true;
  for_each_word(tensors, [&](std::int64_t it) {
    is_same = is_same && count < words.size() && words[count] == it;
    ++count;
  });
  return is_same && count == words.size();
}

}  // namespace

std::shared_ptr<kiln_tensor_list> PreparedList::find(kiln_runtime* runtime,
                                                     std::span<const kiln_tensor> tensors,
                                                     kiln_stream_ref stream) {
  std::int32_t is_capturing = 0;
  call_kiln([&] { return kiln_is_capturing(runtime, stream, &is_capturing); });
  if (is_capturing != 0 || tensors.empty()) {
    return nullptr;
  }

  if (matches(prepared_for_, tensors)) {
    previous_.clear();
    return prepared_;
  }
  if (!matches(previous_, tensors)) {
    previous_.clear();
    for_each_word(tensors, [&](std::int64_t it) { previous_.push_back(it); });
    repeats_ = 0;
    return nullptr;
  }
  if (++repeats_ < repeats_needed_) {
    return nullptr;
  }
  repeats_needed_ *= 2;

  // Freeing the list that this one replaces waits for the work that uses it. Other threads run meanwhile.
  Fingerprint now = previous_;
  prepared_ = create_in_kiln(kiln_tensor_list_destroy, [&](kiln_tensor_list** it) {
    return kiln_tensor_list_create(runtime, tensors.data(), tensors.size(), stream, it);
  });
  prepared_for_ = std::move(now);
  return prepared_;
}

Object make_prepared_list(Keywords& /*given*/) {
  return handle_for(std::make_unique<PreparedList>());
}

}  // namespace kiln::python
