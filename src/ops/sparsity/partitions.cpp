#include <algorithm>
#include <iterator>

#include "core/fail.hpp"
#include "ops/sparsity/search.hpp"

namespace kiln::ops {
namespace {

/// Adds each way to make stripes of the `columns` from `dealt` on, which ascend. The lowest opens the next
/// stripe.
void add_partitions(const Indices& columns, int dealt, Indices& table) {
  const auto size = static_cast<int>(columns.size());
  if (dealt + stripe_columns == size) {
    std::ranges::copy(columns, std::back_inserter(table));
    return;
  }

  std::vector<Indices> choices;
  for_each_choice(size - dealt - 1, stripe_columns - 1,
                  [&](const Indices& choice) { choices.push_back(choice); });
  for (const Indices& choice : choices) {
    Indices next = columns;
    const auto rest = next.begin() + dealt + 1;
    for (int i = 0; i < stripe_columns - 1; ++i) {
      std::rotate(rest + i, rest + choice[i], rest + choice[i] + 1);
    }
    add_partitions(next, dealt + stripe_columns, table);
  }
}

}  // namespace

std::vector<std::int32_t> stripe_partitions(int stripes) {
  if (stripes < 1 || stripes > most_group_stripes) {
    fail(ErrorCode::invalid_argument, "stripe_partitions: stripes is {}, but must be from 1 to {}", stripes,
         most_group_stripes);
  }
  Indices columns(std::size_t{stripe_columns} * stripes);
  std::iota(columns.begin(), columns.end(), 0);
  Indices table;
  add_partitions(columns, 0, table);
  return table;
}

}  // namespace kiln::ops
