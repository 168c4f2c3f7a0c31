#pragma once

#include <chrono>
#include <memory>

#include <kiln/export.hpp>
#include <kiln/stream.hpp>

namespace kiln {

/// Owns a marker in a stream, for ordering streams and timing work on the device.
class KILN_API Event {
 public:
  /// Creates an event in the context of `stream`. It can be recorded in any stream of that context.
  explicit Event(Runtime& runtime, StreamRef stream = {});
  Event(Event&&) noexcept;
  Event& operator=(Event&&) noexcept;
  ~Event();

  /// Marks the end of the work queued in `stream` so far.
  void record(StreamRef stream = {});

  /// Makes later work in `stream` wait for the marked work. The host does not wait.
  void precede(StreamRef stream) const;

  /// Waits for the marked work.
  void synchronize() const;

  /// Waits for the marked work, and returns the device's time from `start` to this event.
  [[nodiscard]] std::chrono::duration<double> since(const Event& start) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
