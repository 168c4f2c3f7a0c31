#pragma once

#include <memory>
#include <string>
#include <vector>

#include <kiln/binary.hpp>

#include "compile/dependencies.hpp"
#include "compile/options/target.hpp"
#include "compile/source/source_tree.hpp"

namespace kiln::compile {

/// One compiled source or one image of a link.
struct Object {
  std::string origin;
  std::shared_ptr<const Compiled> binary;

  /// Takes a binary of the kind that the extension of `origin` stands for.
  static Object of_image(std::string origin, std::string image);
};

/// A compile or a link. With the compiler, it is all that decides a binary.
struct Job {
  const SourceTree& tree;
  const std::vector<std::string>& options;  ///< from `user_options`
  std::vector<std::string> instantiations;  ///< normalised names
  Target target;
  std::vector<Object> objects = {};  ///< the inputs of a link, starting with the tree's own

  /// Returns the job's name for messages, such as "/src/saxpy.cu (saxpy<float>) for sm_90a".
  [[nodiscard]] std::string describe() const;

  /// Returns the kernels that were `found` in the job's PTX or cubin, with their names and the figures in
  /// ptxas's `log`. `symbols` are those of the instantiations.
  [[nodiscard]] std::vector<KernelInfo> name_kernels(std::vector<KernelInfo> found, std::string_view log,
                                                     const std::vector<std::string>& symbols) const;
};

}  // namespace kiln::compile
