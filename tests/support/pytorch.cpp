#include "support/pytorch.hpp"

#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace kiln::test {

std::map<std::string, Values> fixture(const std::string& name) {
  return nlohmann::json::parse(read(built("fixtures/pytorch.json"))).at(name);
}

}  // namespace kiln::test
