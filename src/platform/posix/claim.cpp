// A directory can be opened only for reading, and so takes only shared locks. They exclude all the same,
// because each side first sets its own and then looks for another's.
#include "platform/claim.hpp"

#include "platform/posix/descriptor.hpp"

namespace kiln::platform {
namespace {

struct flock lock_on_byte(std::uint32_t number, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = number;
  lock.l_len = 1;
  return lock;
}

}  // namespace

Claim::Claim(const std::filesystem::path& directory, std::uint32_t number)
    : directory_(std::make_unique<Descriptor>(directory, O_RDONLY | O_DIRECTORY)), number_(number) {}

Claim::~Claim() {
  set(F_UNLCK);  // closing would not be enough if a forked child has the descriptor too
}

bool Claim::try_take() {
  if (is_wanted_by_another()) {
    return false;
  }

  set(F_RDLCK);
  const bool is_contested = is_wanted_by_another();
  if (is_contested) {
    set(F_UNLCK);
  }
  return !is_contested;
}

bool Claim::is_wanted_by_another() const {
  struct flock lock = lock_on_byte(number_, F_WRLCK);
  return ::fcntl(directory_->number(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_RDLCK;
}

void Claim::set(short type) const {
  struct flock lock = lock_on_byte(number_, type);
  ::fcntl(directory_->number(), F_OFD_SETLK, &lock);
}

}  // namespace kiln::platform
