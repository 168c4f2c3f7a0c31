#pragma once

#include <map>
#include <string>

#include "support/values.hpp"

namespace kiln::test {

/// One of those that tests/ops/fixtures/make.py has written.
std::map<std::string, Values> fixture(const std::string& name);

}  // namespace kiln::test
