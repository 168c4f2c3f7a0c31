#include "cuda/nccl.hpp"

#include <thread>
#include <utility>

#include "core/fail.hpp"
#include "cuda/library.hpp"
#include "cuda/library_names.hpp"
#include "cuda/library_search.hpp"
#include "platform/shared_library.hpp"

namespace kiln::cuda {
namespace {

constexpr int nccl_uint8 = 1;
constexpr int nccl_float32 = 7;

}  // namespace

Nccl Nccl::of_host(const std::optional<std::filesystem::path>& setting) {
  if (!setting && !platform::SharedLibrary::is_open(nccl_file)) {
    fail(ErrorCode::no_library,
         "the process has not loaded {}, so the communicator is from another NCCL. Set KILN_NCCL to that "
         "library. If it is linked statically, run batch norm in steps, and give halos an id",
         nccl_file);
  }
  return Nccl(setting ? find_nccl(setting) : nccl_file);
}

Nccl Nccl::of_host_or_installed(const std::optional<std::filesystem::path>& setting,
                                const std::optional<std::filesystem::path>& nvrtc_setting) {
  return Nccl(!setting && platform::SharedLibrary::is_open(nccl_file) ? nccl_file
                                                                      : find_nccl(setting, nvrtc_setting));
}

Nccl::Nccl(std::filesystem::path file) : file_(std::move(file)) {
  const Library library(Library::Kind::optional, file_, "is not NCCL 2.4 or later", "Reinstall NCCL");
  library.resolve(get_version_, "ncclGetVersion");
  library.resolve(error_text_, "ncclGetErrorString");
  library.resolve(count_ranks_, "ncclCommCount");
  library.resolve(get_state_, "ncclCommGetAsyncError");
  library.resolve(all_gather_, "ncclAllGather");
  if (library.has("ncclCommInitRankConfig")) {
    library.resolve(get_rank_, "ncclCommUserRank");
    library.resolve(get_id_, "ncclGetUniqueId");
    library.resolve(join_, "ncclCommInitRankConfig");
    library.resolve(finalize_, "ncclCommFinalize");
    library.resolve(abort_, "ncclCommAbort");
    library.resolve(start_group_, "ncclGroupStart");
    library.resolve(end_group_, "ncclGroupEnd");
    library.resolve(send_, "ncclSend");
    library.resolve(receive_, "ncclRecv");
  }
}

void Nccl::require_transfers() const {
  if (join_ == nullptr) {
    fail(ErrorCode::no_library, "exchanging halos needs NCCL 2.14 or later, but this is {}", version());
  }
}

std::string Nccl::version() const {
  int number = 0;
  get_version_(&number);
  const int major_step = number < 10000 ? 1000 : 10000;  // The step grew with 2.9.
  return formatted("{}.{}.{}", number / major_step, number % major_step / 100, number % 100);
}

int Nccl::ranks(ncclComm* communicator) const {
  int count = 0;
  check(count_ranks_(communicator, &count), "count the communicator's ranks");
  return count;
}

void Nccl::all_gather(ncclComm* communicator, const float* own, float* all, std::size_t count,
                      CUstream_st* stream) const {
  // A communicator that does not block may not have queued the gather yet, and the next kernel must come
  // after it.
  int result = all_gather_(own, all, count, nccl_float32, communicator, stream);
  while (result == in_progress) {
    std::this_thread::yield();
    check(get_state_(communicator, &result), "tell the communicator's state");
  }
  check(result, "gather the ranks' records");
}

int Nccl::rank(ncclComm* communicator) const {
  require_transfers();
  int rank = 0;
  check(get_rank_(communicator, &rank), "tell the communicator's rank");
  return rank;
}

Nccl::Id Nccl::new_id() const {
  require_transfers();
  Id id{};
  check(get_id_(&id), "make an id");
  return id;
}

int Nccl::start_joining(ncclComm*& communicator, const Id& id, int rank, int ranks) const {
  require_transfers();

  // This is `ncclConfig_t` as of 2.14. Later versions give their further members the defaults.
  struct {
    std::size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
  } config{sizeof config, 0xcafebeef, 21400, 0};
  return join_(&communicator, ranks, id, rank, &config);
}

void Nccl::abort(ncclComm* communicator) const {
  if (communicator != nullptr) {
    abort_(communicator);
  }
}

int Nccl::state(ncclComm* communicator) const {
  int state = 0;
  const int result = get_state_(communicator, &state);
  return result != 0 ? result : state;
}

int Nccl::in_group(const std::function<int()>& calls) const {
  start_group_();
  const int result = calls();
  const int end = end_group_();
  return result != 0 && result != in_progress ? result : end;
}

int Nccl::transfer(ncclComm* communicator, bool sends, void* data, std::size_t bytes, int peer,
                   CUstream_st* stream) const {
  return (sends ? send_ : receive_)(data, bytes, nccl_uint8, peer, communicator, stream);
}

void Nccl::check(int result, const char* action) const {
  if (result != 0) {
    fail(ErrorCode::library_failed, "NCCL {} cannot {}: {}. NCCL_DEBUG=WARN has it say why", version(),
         action, error_text_(result));
  }
}

}  // namespace kiln::cuda
