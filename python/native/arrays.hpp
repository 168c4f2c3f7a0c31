// Reading the arrays of any library, and finding the GPU and the stream of a call from them.
#pragma once

#include <forward_list>
#include <optional>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "errors.hpp"

namespace kiln::python {

enum class Access : std::uint8_t { read, write };

struct Library;

/// Reads the arrays of one call. They must all be on one GPU, and the first one's library names the stream.
class ArrayReader {
 public:
  /// `stream` is the caller's choice. It may be null or None.
  explicit ArrayReader(PyObject* stream);

  static bool is_array(PyObject* value);

  /// Returns a view that lasts as long as both this reader and the array.
  kiln_tensor read(PyObject* array, Access access);

  /// Reads an array that nothing else may keep alive, only for its GPU and its stream.
  void read_and_keep(Object array) { read(kept_.emplace_front(std::move(array)), Access::read); }

  /// Views an array with no checks, if its library has a table. Returns false otherwise.
  static bool peek(PyObject* array, kiln_tensor& tensor);

  /// Returns the stream for the arrays that were read so far.
  kiln_stream_ref stream();

  /// Says whether that stream is being captured. It asks the driver only once.
  bool is_capturing(kiln_runtime* runtime);

  /// Says whether `allocate` can be used: the library has an allocator, and the stream is its current one.
  [[nodiscard]] bool can_allocate() const;

  /// Returns memory from the first array's library, which this reader keeps.
  void* allocate(std::size_t bytes);

 private:
  void choose(PyObject* stream);
  kiln_tensor read_exported(const Library& library, PyObject* array, Access access);
  kiln_tensor read_description(PyObject* description);
  void note_gpu(const Library& library, PyObject* array, const kiln_tensor& tensor, bool is_cuda);

  std::optional<std::int32_t> device_;
  std::optional<void*> stream_;
  std::optional<bool> is_capturing_;
  const Library* leader_ = nullptr;    ///< the library that has named the stream
  const Library* follower_ = nullptr;  ///< the latest library that was found to use the same one
  PyObject* first_array_ = nullptr;
  std::forward_list<Object> kept_;
  std::forward_list<std::vector<std::int64_t>> axes_;
};

inline void* data_of(const kiln_tensor& tensor) {
  return tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
}

inline bool operator==(kiln_dtype one, kiln_dtype other) {
  return one.code == other.code && one.bits == other.bits && one.lanes == other.lanes;
}

std::int64_t size_of(const kiln_tensor& tensor);

/// Says whether the elements lie side by side, in row-major order.
bool is_contiguous(const kiln_tensor& tensor);

/// Returns a name such as "float32", as NumPy and PyTorch spell it.
std::string name_of(kiln_dtype dtype);

}  // namespace kiln::python
