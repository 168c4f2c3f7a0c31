// One line of what `kiln doctor` reports.
#pragma once

#include <string>

namespace kiln::deploy {

enum class Health {
  ok,
  limited,  ///< not a fault, as on a machine that only warms caches and so needs no GPU
  problem,
};

struct Finding {
  std::string topic;
  Health health;
  std::string text;  ///< unless all is well, it says what to do
};

}  // namespace kiln::deploy
