#include <kiln/ops/define/operation.hpp>

#include "ops/extremes/extremes.hpp"

namespace kiln::test {
namespace {

TEST(ExtremeValues, DriveEveryOperationOfTheCatalogue) {
  std::set<std::string_view> operations;
  for (const ops::Operation* const operation : ops::operations()) {
    operations.insert(operation->recorded_as);
  }
  operations.erase("");             // The kernels of `map` are its user's.
  operations.erase("gated_swish");  // Another test registers that example.
  EXPECT_EQ(Covered::names(), operations);
}

}  // namespace
}  // namespace kiln::test
