#include "remote/secret_file.hpp"

#include "core/encoding.hpp"
#include "core/fail.hpp"
#include "platform/files.hpp"

namespace kiln::remote {

std::string read_secret_file(const std::filesystem::path& file, std::string_view setting) {
  constexpr std::size_t max_bytes = std::size_t{1} << 20U;
  std::error_code error;
  const std::string bytes = platform::read_file(file, error, max_bytes);
  if (error) {
    fail(ErrorCode::invalid_argument, "the file that {} names cannot be read: {}. It must be one plain file",
         setting, error.message());
  }
  return decode_text(bytes);
}

}  // namespace kiln::remote
