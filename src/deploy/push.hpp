#pragma once

#include <memory>
#include <string>
#include <vector>

#include <kiln/warm.hpp>

#include "deploy/required_binaries.hpp"

namespace kiln::deploy {

/// Uploads the binaries of a warming to the remote cache. It writes each even if the server has it, which
/// repairs damage and keeps the object from expiring.
class Push {
 public:
  /// Throws, before anything is compiled, unless there is a signing key and the server takes an upload.
  explicit Push(detail::BinaryCache& cache);

  /// Uploads those of `binaries` that the `report` has, and notes there how each fared. Their packs come
  /// last.
  void upload(const std::vector<RequiredBinary>& binaries, WarmReport& report);

 private:
  [[nodiscard]] std::string object_for(const RequiredBinary& required) const;
  [[nodiscard]] std::shared_ptr<remote::Transfer> start(std::string name,
                                                        std::shared_ptr<const std::string> bytes,
                                                        remote::Format format) const;
  [[nodiscard]] const remote::Answer& await(const remote::Transfer& transfer) const;
  void finish(const remote::Transfer& upload) const;

  detail::BinaryCache& cache_;
  detail::RemoteCache& remote_;
  const remote::SecretKey& key_;
};

}  // namespace kiln::deploy
