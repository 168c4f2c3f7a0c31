#include "runtime/compile_gate.hpp"

#include <atomic>
#include <thread>

#include "support/errors.hpp"
#include "support/latch.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;

TEST(CompileGate, BoundsTheCompilesAtOnce) {
  detail::CompileGate gate(3);
  std::atomic<int> running = 0;
  Latch first_three(3);
  std::atomic<int> started = 0;

  std::vector<std::jthread> threads(12);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      gate.run([&] {
        EXPECT_LE(++running, 3);
        if (++started <= 3) {
          first_three.arrive_and_wait();  // so the bound is reached, too
        }
        std::this_thread::sleep_for(2ms);
        --running;
      });
    });
  }
}

TEST(CompileGate, ClosingCancelsTheQueuedAndJoinsTheRunning) {
  detail::CompileGate gate(1);
  Latch has_started(1);
  Latch may_finish(1);
  std::atomic<bool> finished = false;

  const std::jthread running([&] {
    gate.run([&] {
      has_started.count_down();
      may_finish.wait();
      std::this_thread::sleep_for(20ms);
      finished = true;
    });
  });
  has_started.wait();
  const std::jthread queued([&] {
    EXPECT_TRUE(fails([&] { gate.run([] {}); }, ErrorCode::shut_down, {"cancelled"}));
    may_finish.count_down();
  });

  gate.close();
  EXPECT_TRUE(finished);
}

TEST(CompileGate, StaysOpenAfterDrainingOrAFailure) {
  detail::CompileGate gate(1);
  EXPECT_THROW(gate.run([] { throw std::runtime_error("failed"); }), std::runtime_error);
  gate.drain();

  bool ran = false;
  gate.run([&] { ran = true; });
  EXPECT_TRUE(ran);
}

}  // namespace
}  // namespace kiln::test
