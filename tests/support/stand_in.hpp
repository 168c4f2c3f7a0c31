#pragma once

#include "stand_in/machine.hpp"
#include "support/fixture.hpp"

namespace kiln::test {

/// How often this thread has called `operator new`.
int heap_allocations();

/// A new machine for each test. The runtime opens it at first use, so a test may set it up before that.
class StandInTest : public RuntimeTest {
 protected:
  StandInTest() : RuntimeTest({}, stand_in_file()) {}

  static CUcontext current_context() {
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    return context;
  }

  stand_in::Machine& machine = stand_in::reset();
};

}  // namespace kiln::test
