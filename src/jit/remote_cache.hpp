#pragma once

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "core/lazy.hpp"
#include "jit/fetched_objects.hpp"
#include "remote/backoff.hpp"
#include "remote/client.hpp"
#include "remote/wait_budget.hpp"

namespace kiln::detail {

/// A runtime's side of the remote cache: its keys, its client, and the objects that it keeps on disk. A
/// `RemoteLookup` asks the server. Nothing is loaded or read before the first miss. Thread-safe.
class RemoteCache {
 public:
  RemoteCache(const remote::Settings& settings, const DiskCache& disk, Logger& logger, Counters& counters);

  [[nodiscard]] const remote::Settings& settings() const { return settings_; }
  [[nodiscard]] const DiskCache& disk() const { return disk_; }
  [[nodiscard]] Counters& counters() const { return counters_; }
  [[nodiscard]] bool has_server() const { return connection_.has_value(); }

  /// Throws if the keys cannot be read, or libsodium cannot be loaded.
  const remote::Keyring& keyring();

  /// Says whether the server can be used. If that fails for want of keys, it warns.
  bool is_usable();

  // These four need a server.
  std::shared_ptr<remote::Transfer> start(remote::Request request);
  remote::WaitBudget& budget();
  remote::Backoff& backoff();

  /// Returns `text` after the server's name, as in "the remote cache https://a.b/c is empty".
  [[nodiscard]] std::string about(std::string_view text) const;

  /// Returns an object that was fetched earlier. It is verified again, so removing a key disowns it.
  std::optional<Fetched> find_kept(const Wanted& wanted);

  /// Throws if the writable cache does not take the object.
  void keep(const Wanted& wanted, const Fetched& fetched) const;

  /// Says whether the writable cache has an object in the name of a trusted key. It verifies nothing.
  [[nodiscard]] bool is_kept(const CompileInputs& inputs, const GpuTarget& gpu_target);

  /// Returns a sentence if an object that is kept might have served, had there been keys.
  [[nodiscard]] std::string explain_unread(const Wanted& wanted) const;

  /// Queues the upload of a binary that was just compiled, if this runtime has a signing key. With
  /// `replaces`, it is not skipped for an object that the server has.
  void push_later(const BinaryRecord& record, const GpuTarget& gpu_target, bool replaces);

  /// Gives up the uploads that are left, and warns of them.
  void drop_uploads() noexcept;

  /// Logs each distinct warning once, and no more than a few in all.
  void warn(const std::string& message);
  [[nodiscard]] Logger& logger() const { return logger_; }

 private:
  struct Connection {
    Connection(const remote::Settings& settings, const remote::Server& server, const cache::Store& store)
        : client(server, settings.timeout), budget(settings.wait), backoff(store, server.base_url) {}

    remote::Client client;
    remote::WaitBudget budget;
    remote::Backoff backoff;
  };

  struct Upload {
    std::shared_ptr<remote::Transfer> transfer;
    std::size_t bytes;
  };

  const remote::Keyring* keyring_or_warning();
  void report_failed_uploads();

  const remote::Settings& settings_;
  const DiskCache& disk_;
  Logger& logger_;
  Counters& counters_;
  Lazy<remote::Keyring> keyring_;
  std::optional<Connection> connection_;

  Mutex mutex_;
  std::set<std::string> warnings_;
  std::list<Upload> uploads_;
  std::size_t queued_bytes_ = 0;
};

}  // namespace kiln::detail
