#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

namespace kiln::platform {

class Descriptor;

/// A lock on one of a directory's many numbers, between threads and processes alike. It is no file, so it
/// leaves nothing behind and dies with its process. Machines that share the directory may not see each
/// other's.
class Claim {
 public:
  Claim(const std::filesystem::path& directory, std::uint32_t number);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  /// False while someone else has it or is taking it. Where locks do not work, everyone gets it.
  [[nodiscard]] bool try_take();

 private:
  [[nodiscard]] bool is_wanted_by_another() const;
  void set(short type) const;

  std::unique_ptr<Descriptor> directory_;
  std::uint32_t number_;
};

}  // namespace kiln::platform
