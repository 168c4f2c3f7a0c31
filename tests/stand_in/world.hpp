// The stand-in driver's state.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "stand_in/machine.hpp"

// cuda.h leaves these handles' types for the driver to define.
// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st {
  int device;
  unsigned long long id;  ///< 0 while it is destroyed
};

struct CUstream_st {
  CUcontext context;
  unsigned long long context_id;
  unsigned flags;
};

struct CUevent_st {
  float time = 0;
};

struct CUfunc_st {
  CUkernel kernel;
  unsigned long long context_id;
  int max_dynamic_shared = 48 * 1024;
};

struct CUkern_st {
  CUlibrary library;
  std::string symbol;
  std::map<unsigned long long, CUfunc_st> functions;
};

struct CUlib_st {
  std::string image;
  std::map<std::string, CUkern_st> kernels;
  std::map<std::string, std::string> variables = {};  ///< their bytes
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {

/// Device memory. It ends where an inaccessible page starts, as near as 16-byte alignment allows, and another
/// lies before it. Until written, it reads as NaN.
class Block {
 public:
  Block(std::size_t bytes, int owner);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  /// Returns the pages that can be used.
  [[nodiscard]] std::span<char> pages() const;

  CUdeviceptr address;
  std::size_t size;
  int device;
  int shared_as = -1;  ///< the descriptor through which other processes map it

 private:
  std::size_t mapped_size_;
  char* mapping_;
};

struct World {
  Machine machine;
  std::recursive_mutex mutex;
  unsigned long long last_context_id = 0;
  std::map<int, CUctx_st> primary_contexts;
  std::deque<CUctx_st> contexts;
  std::deque<CUstream_st> streams;
  std::deque<CUevent_st> events;
  std::list<CUlib_st> libraries;
  std::list<Block> memory;
};

/// Locks the state for one driver call. A call after the driver's exit handler aborts the process.
class Entry {
 public:
  Entry();
  World* operator->() const { return world_; }

 private:
  World* world_;
  std::scoped_lock<std::recursive_mutex> lock_;
};

/// Returns the calling thread's current context, if it has one that is alive.
CUcontext live_context();

/// Counts a call that a global capture forbids, unless the thread has exempted itself.
void note_unsafe_call();

/// Checks that work for `stream` may be queued from the current context.
CUresult check_stream(CUstream stream);

}  // namespace stand_in
