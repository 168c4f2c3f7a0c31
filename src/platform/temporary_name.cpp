#include <random>

#include "core/bytes.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"

namespace kiln::platform {

std::string temporary_name(std::string_view stem, std::string_view ending) {
  std::random_device random;  // process ids repeat across containers and machines
  return formatted("{}.{:08x}{:08x}{}", stem, random(), random(), ending);
}

bool is_temporary_name(std::string_view name, std::string_view stem, std::string_view ending) {
  return consume(name, stem) && consume(name, ".") && name.size() > 16 && from_hex(name.substr(0, 16)) &&
         name.substr(16) == ending;
}

}  // namespace kiln::platform
