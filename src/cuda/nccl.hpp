// The few functions of NCCL that kiln calls. They are declared here, so that building needs no NCCL.
#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

struct ncclComm;
struct CUstream_st;

namespace kiln::cuda {

class Nccl {
 public:
  using Id = std::array<std::byte, 128>;

  // These are two of NCCL's results, beside 0 for success.
  static constexpr int remote_error = 6;
  static constexpr int in_progress = 7;

  explicit Nccl(std::filesystem::path file);

  /// Opens what the `setting` names, or else the copy that the process has loaded. No other copy could use
  /// the host's communicators.
  static Nccl of_host(const std::optional<std::filesystem::path>& setting);

  /// Opens that copy too if there is one, and else searches. It serves a communicator of kiln's own.
  static Nccl of_host_or_installed(const std::optional<std::filesystem::path>& setting,
                                   const std::optional<std::filesystem::path>& nvrtc_setting);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] std::string version() const;
  [[nodiscard]] int ranks(ncclComm* communicator) const;

  /// `all` receives the `count` floats of each rank in turn.
  void all_gather(ncclComm* communicator, const float* own, float* all, std::size_t count,
                  CUstream_st* stream) const;

  [[nodiscard]] int rank(ncclComm* communicator) const;
  [[nodiscard]] Id new_id() const;
  void abort(ncclComm* communicator) const;

  // The next five return NCCL's result.

  /// Starts to make a communicator that does not block.
  int start_joining(ncclComm*& communicator, const Id& id, int rank, int ranks) const;
  int start_flushing(ncclComm* communicator) const { return finalize_(communicator); }
  int state(ncclComm* communicator) const;
  int in_group(const std::function<int()>& calls) const;
  int transfer(ncclComm* communicator, bool sends, void* data, std::size_t bytes, int peer,
               CUstream_st* stream) const;

  void check(int result, const char* action) const;

 private:
  using Transfer = int (*)(void* data, std::size_t count, int type, int peer, ncclComm* communicator,
                           CUstream_st* stream);

  /// Throws unless the library is as recent as exchanges of halos need.
  void require_transfers() const;

  std::filesystem::path file_;
  int (*get_version_)(int* version) = nullptr;
  const char* (*error_text_)(int result) = nullptr;
  int (*count_ranks_)(ncclComm* communicator, int* count) = nullptr;
  int (*get_state_)(ncclComm* communicator, int* result) = nullptr;
  int (*all_gather_)(const void* own, void* all, std::size_t count, int type, ncclComm* communicator,
                     CUstream_st* stream) = nullptr;

  // These are null in a library from before 2.14.
  int (*get_rank_)(ncclComm* communicator, int* rank) = nullptr;
  int (*get_id_)(Id* id) = nullptr;
  int (*join_)(ncclComm** communicator, int ranks, Id id, int rank, void* config) = nullptr;
  int (*finalize_)(ncclComm* communicator) = nullptr;
  int (*abort_)(ncclComm* communicator) = nullptr;
  int (*start_group_)() = nullptr;
  int (*end_group_)() = nullptr;
  Transfer send_ = nullptr;
  Transfer receive_ = nullptr;
};

}  // namespace kiln::cuda
