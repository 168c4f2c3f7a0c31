#include "support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "platform/environment.hpp"

namespace kiln::test {

Scratch::Scratch() {
  std::string pattern = (fs::canonical(fs::temp_directory_path()) / "kiln-test-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) {
    throw std::runtime_error("cannot create " + pattern);
  }
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::write(const fs::path& name, std::string_view text) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << text;
  return file;
}

std::string read(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

std::map<std::string, std::string> files_in(const fs::path& directory) {
  std::map<std::string, std::string> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory, absent)) {
    if (entry.is_regular_file()) {
      files[entry.path().lexically_relative(directory).string()] = read(entry.path());
    }
  }
  return files;
}

std::map<std::string, std::string> entries_in(const fs::path& cache) {
  auto files = files_in(cache);
  files.erase("v1/kiln.size");
  return files;
}

fs::path built(const fs::path& name) {
  return platform::program_directory().value_or(".").parent_path() / name;
}

}  // namespace kiln::test
