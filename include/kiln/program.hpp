#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/kernel.hpp>
#include <kiln/source.hpp>
#include <kiln/template_argument.hpp>

namespace kiln {

namespace detail {
class ProgramState;
struct Access;
}  // namespace detail

struct ProgramOptions {
  /// Macros, by name.
  std::map<std::string, std::string> defines = {};

  /// Where `#include` looks, in order, after the including file's own folder. For an embedded source, a
  /// relative one lies within its folder.
  std::vector<std::filesystem::path> include_dirs = {};

  /// As nvcc or NVRTC take them, such as "--use_fast_math" or "-std=c++20". One that kiln does not know is
  /// refused.
  std::vector<std::string> flags = {};

  /// Template instantiations to compile into one binary. Any other gets a binary of its own.
  std::vector<std::string> together = {};

  /// The texts of more headers, by path. They count as a directory that comes before `include_dirs`.
  std::map<std::string, std::string> headers = {};

  /// More sources, each compiled by itself with these same options, and linked to the program's by nvJitLink.
  std::vector<Source> link = {};

  /// Whether that link optimises across the sources, and so can inline one's functions into another's
  /// kernels.
  bool lto = true;
};

/// A source with its options. It is cheap to copy and thread-safe, and it keeps its runtime's state alive.
///
/// The source and its headers are read once, when the first kernel is needed. Make a new program to see
/// later edits.
class KILN_API Program {
 public:
  // Copied even when moved, so that there is no empty handle.
  Program(const Program&) = default;
  Program& operator=(const Program&) = default;
  ~Program() = default;

  /// Names a kernel, such as "scale", "image::blur" or "saxpy<float>", and declares its parameters, such as
  /// `void(float, float*, int)`. Without them, it takes a list of arguments. Nothing is read or compiled
  /// until it is used.
  template <class Signature = void>
  [[nodiscard]] Kernel<Signature> kernel(std::string_view name,
                                         const std::vector<TemplateArgument>& template_arguments = {}) const {
    return Kernel<Signature>(declare(instantiation(name, template_arguments), detail::declared<Signature>()));
  }

  /// Lets go of this program's binaries, and unloads those that no other program uses. Its kernels load
  /// again at their next use. None may be launched during the call, nor be part of a graph that runs later.
  void unload() const;

 private:
  friend struct detail::Access;

  explicit Program(std::shared_ptr<detail::ProgramState> state);

  [[nodiscard]] std::shared_ptr<detail::KernelState> declare(std::string_view name,
                                                             const detail::Declared& parameters) const;

  std::shared_ptr<detail::ProgramState> state_;
};

}  // namespace kiln
