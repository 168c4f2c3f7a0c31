#pragma once

#include <atomic>
#include <utility>

namespace kiln {

/// A list that launches can search without a lock, because its items never change or move once added.
/// The newest item is tried first.
template <class T>
class GrowingList {
 public:
  GrowingList() = default;
  GrowingList(const GrowingList&) = delete;
  GrowingList& operator=(const GrowingList&) = delete;
  ~GrowingList() { clear(); }

  template <class Matches>
  [[nodiscard]] const T* find(Matches matches) const {
    for (const Node* node = head_.load(std::memory_order_acquire); node != nullptr; node = node->next) {
      if (matches(node->item)) {
        return &node->item;
      }
    }
    return nullptr;
  }

  /// Threads that race may each add an equal item; either one then serves.
  const T& add(T item) {
    auto* const node = new Node{std::move(item), head_.load(std::memory_order_relaxed)};
    while (!head_.compare_exchange_weak(node->next, node, std::memory_order_acq_rel)) {
    }
    return node->item;
  }

  /// No other thread may be using the list or an item.
  void clear() {
    Node* node = head_.exchange(nullptr);
    while (node != nullptr) {
      delete std::exchange(node, node->next);
    }
  }

 private:
  struct Node {
    T item;
    Node* next;
  };

  std::atomic<Node*> head_{nullptr};
};

}  // namespace kiln
