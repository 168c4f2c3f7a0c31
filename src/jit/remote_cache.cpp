#include "jit/remote_cache.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "core/fail.hpp"
#include "jit/remote_names.hpp"
#include "platform/exit.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {
namespace {

constexpr std::size_t most_warnings = 20;
constexpr std::size_t most_queued_bytes = std::size_t{256} << 20U;

/// An upload waits for up to so many timeouts. Of machines that compile one kernel together, most then find
/// it pushed.
constexpr double most_timeouts_before_upload = 3;

}  // namespace

RemoteCache::RemoteCache(const remote::Settings& settings, const DiskCache& disk, Logger& logger,
                         Counters& counters)
    : settings_(settings), disk_(disk), logger_(logger), counters_(counters) {
  if (settings.server) {
    connection_.emplace(settings, *settings.server, disk.writable());
  }
}

const remote::Keyring& RemoteCache::keyring() {
  const remote::Keyring& keys = keyring_.get([&] { return remote::Keyring(settings_); });
  if (keys.trusts_any) {
    warn("KILN_REMOTE_KEYS is any, so whoever can write to the remote cache can run code on this GPU");
  }
  return keys;
}

const remote::Keyring* RemoteCache::keyring_or_warning() try {
  return &keyring();
} catch (const Error& error) {
  warn(formatted("the remote cache is not used, because {}", error.what()));
  return nullptr;
}

bool RemoteCache::is_usable() {
  return has_server() && keyring_or_warning() != nullptr;
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): their callers have a server

std::shared_ptr<remote::Transfer> RemoteCache::start(remote::Request request) {
  const remote::Server& server = *settings_.server;
  if ((server.token_file || !server.from_environment.token.empty()) &&
      server.base_url.starts_with("http://")) {
    warn(about("is sent its token without encryption. Use https"));
  }
  return connection_->client.start(std::move(request));
}

remote::WaitBudget& RemoteCache::budget() {
  return connection_->budget;
}

remote::Backoff& RemoteCache::backoff() {
  return connection_->backoff;
}

std::string RemoteCache::about(std::string_view text) const {
  return formatted("the remote cache {} {}", settings_.server->name, text);
}

// NOLINTEND(bugprone-unchecked-optional-access)

std::optional<Fetched> RemoteCache::find_kept(const Wanted& wanted) {
  if (!settings_.has_keys()) {
    return std::nullopt;
  }

  const cache::Key key = key_of_fetched(wanted.inputs, wanted.gpu_target);
  for (const cache::Store* const store : disk_.stores_for(wanted.lookup)) {
    const std::optional<std::string> object = store->read(key);
    const remote::Keyring* const keys = object ? keyring_or_warning() : nullptr;
    if (!object || keys == nullptr) {
      continue;
    }

    Objection objection;
    if (std::optional<Fetched> fetched = examine(*object, wanted, *keys, objection)) {
      if (store == &disk_.writable() && wanted.lookup != Lookup::check) {
        store->note_use(key);
      }
      counters_.count(&RuntimeCounters::disk_hits);
      return fetched;
    }
    if (objection.is_rejection) {
      warn(formatted("an object that was fetched into {} is not used: {}", text_of(store->root()),
                     objection.reason));
    }
  }
  return std::nullopt;
}

void RemoteCache::keep(const Wanted& wanted, const Fetched& fetched) const {
  const Counters::Timer timer(counters_, &RuntimeCounters::disk_time);
  disk_.writable().write(key_of_fetched(wanted.inputs, wanted.gpu_target), fetched.object);
}

bool RemoteCache::is_kept(const CompileInputs& inputs, const GpuTarget& gpu_target) {
  const std::string bytes = disk_.writable().read(key_of_fetched(inputs, gpu_target)).value_or("");
  const std::optional<remote::Object> object = remote::read_object(bytes);
  return object && keyring().trusts(object->public_key);
}

std::string RemoteCache::explain_unread(const Wanted& wanted) const {
  const cache::Key key = key_of_fetched(wanted.inputs, wanted.gpu_target);
  const auto has_it = [&](const cache::Store* store) { return store->read(key).has_value(); };
  return !settings_.has_keys() && std::ranges::any_of(disk_.stores_for(wanted.lookup), has_it)
             ? "It was fetched from a remote cache earlier. To use that copy, set KILN_REMOTE_KEYS."
             : "";
}

void RemoteCache::push_later(const BinaryRecord& record, const GpuTarget& gpu_target, bool replaces) {
  const std::optional<remote::SecretKey>& key = keyring().own;
  if (!key) {
    return;
  }
  report_failed_uploads();

  const auto object = std::make_shared<const std::string>(seal(record, gpu_target, *key));
  std::random_device random;
  const remote::Seconds delay =
      settings_.timeout * std::uniform_real_distribution(0.0, most_timeouts_before_upload)(random);
  for (std::string& name : names_to_push(record.note.request, gpu_target)) {
    Upload upload{
        start({.name = std::move(name), .upload = object, .delay = delay, .yields_to_existing = !replaces}),
        object->size()};
    const std::scoped_lock lock(mutex_);
    if (upload.bytes <= remote::object_format.max_bytes &&
        queued_bytes_ + upload.bytes <= most_queued_bytes) {
      queued_bytes_ += upload.bytes;
      uploads_.push_back(std::move(upload));
    }
  }
}

void RemoteCache::report_failed_uploads() {
  std::vector<std::string> problems;
  {
    const std::scoped_lock lock(mutex_);
    uploads_.remove_if([&](const Upload& it) {
      const bool is_done = it.transfer->is_done();
      if (is_done && it.transfer->answer().kind != remote::Answer::Kind::done) {
        problems.push_back(it.transfer->answer().problem);
      }
      queued_bytes_ -= is_done ? it.bytes : 0;
      return is_done;
    });
  }
  for (const std::string& problem : problems) {
    counters_.count(&RuntimeCounters::remote_faults);
    warn(about("did not take an upload: " + problem));
  }
}

void RemoteCache::drop_uploads() noexcept try {
  if (!has_server() || !platform::can_clean_up()) {
    return;
  }

  report_failed_uploads();
  std::unique_lock lock(mutex_);
  queued_bytes_ = 0;
  if (!std::exchange(uploads_, {}).empty()) {
    lock.unlock();
    warn(about("was not sent all that was compiled, because the runtime has ended. Use `kiln warm --push`"));
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a destructor calls this
}

void RemoteCache::warn(const std::string& message) {
  std::unique_lock lock(mutex_);
  if (warnings_.size() < most_warnings && warnings_.insert(message).second) {
    lock.unlock();
    logger_.write(LogLevel::warn, "{}", message);
  }
}

}  // namespace kiln::detail
