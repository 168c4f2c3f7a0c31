#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include <gtest/gtest.h>

#include <kiln/error.hpp>

namespace kiln::test {

/// Whether `text` has all the `parts`.
testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> parts);

/// Whether `action` throws an Error with this code, whose message has all the `parts`.
testing::AssertionResult fails(const std::function<void()>& action, ErrorCode code,
                               std::initializer_list<std::string_view> parts);

}  // namespace kiln::test
