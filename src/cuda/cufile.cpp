#include "cuda/cufile.hpp"

#include <cerrno>
#include <utility>

#include "core/fail.hpp"
#include "cuda/library.hpp"
#include "platform/files.hpp"

namespace kiln::cuda {

CuFile::CuFile(const std::filesystem::path& library) {
  const Library opened(Library::Kind::optional, library, "is not cuFile", "Reinstall cuFile");
  opened.resolve(register_, "cuFileHandleRegister");
  opened.resolve(deregister_, "cuFileHandleDeregister");
  opened.resolve(read_, "cuFileRead");
  opened.resolve(write_, "cuFileWrite");
}

bool CuFile::has_driver() {
  return platform::stat_file("/proc/driver/nvidia-fs").has_value();
}

CuFile::File::File(const CuFile& library, platform::Descriptor unbuffered, std::string name)
    : library_(library), descriptor_(std::move(unbuffered)), name_(std::move(name)) {
  if (!descriptor_.is_open()) {
    fail(ErrorCode::system_failed, "cannot open {} for direct access: {}", name_,
         descriptor_.open_error().message());
  }

  // The first registration opens cuFile's driver.
  constexpr int file_descriptor = 1;
  const auto handle = (std::intptr_t)descriptor_.handle();  // NOLINT: it is a pointer on Windows
  Description description{file_descriptor, handle, nullptr};
  if (const Status status = library_.register_(&handle_, &description); status.error != 0) {
    fail(ErrorCode::library_failed, "cuFile cannot use {}: error {}. Its cufile.log says why", name_,
         status.error);
  }
}

CuFile::File::~File() {
  library_.deregister_(handle_);
}

template <class Move>
void CuFile::File::move_all(const char* verb, std::size_t bytes, Move move) const {
  for (std::size_t done = 0; done < bytes;) {
    const std::ptrdiff_t count = move(done);
    if (count == -1) {
      fail(ErrorCode::system_failed, "cannot {} {}: {}", verb, name_, std::generic_category().message(errno));
    }
    if (count < 0) {
      fail(ErrorCode::library_failed, "cuFile cannot {} {}: error {}. Its cufile.log says why", verb, name_,
           -count);
    }
    if (count == 0) {
      fail(ErrorCode::system_failed, "cannot {} {}: the transfer stopped after {} of {} bytes", verb, name_,
           done, bytes);
    }
    done += static_cast<std::size_t>(count);
  }
}

void CuFile::File::read(std::uint64_t offset, void* data, std::size_t bytes) const {
  move_all("read", bytes, [&](std::size_t done) {
    return library_.read_(handle_, static_cast<char*>(data) + done, bytes - done,
                          static_cast<std::int64_t>(offset + done), 0);
  });
}

void CuFile::File::write(std::uint64_t offset, const void* data, std::size_t bytes) const {
  move_all("write", bytes, [&](std::size_t done) {
    return library_.write_(handle_, static_cast<const char*>(data) + done, bytes - done,
                           static_cast<std::int64_t>(offset + done), 0);
  });
}

}  // namespace kiln::cuda
