#include "support/errors.hpp"

#include "core/text.hpp"

namespace kiln::test {

testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (!contains(text, part)) {
      return testing::AssertionFailure() << '"' << part << "\" is missing from:\n" << text;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult fails(const std::function<void()>& action, ErrorCode code,
                               std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() != code) {
      return testing::AssertionFailure() << "the code is " << static_cast<int>(error.code()) << ", not "
                                         << static_cast<int>(code) << ": " << error.what();
    }
    return mentions(error.what(), parts);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace kiln::test
