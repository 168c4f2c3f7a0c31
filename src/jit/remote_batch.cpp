#include "jit/remote_batch.hpp"

#include <algorithm>
#include <utility>

#include <kiln/error.hpp>

#include "jit/remote_names.hpp"

namespace kiln::detail {
namespace {

/// A pack is worth its bytes if more than one in so many of its members is lacking.
constexpr std::size_t members_per_lacking = 16;

/// The downloads that run ahead of their lookups share this much memory.
constexpr std::size_t most_prefetched_bytes = std::size_t{128} << 20U;

constexpr int faults_before_giving_up = 3;

}  // namespace

Transfers start_downloads(RemoteCache& remote, const std::string& request, const GpuTarget& gpu_target) {
  Transfers downloads;
  for (std::string& name : names_to_fetch(request, gpu_target)) {
    downloads.push_back(remote.start({.name = std::move(name), .is_urgent = true}));
  }
  return downloads;
}

std::shared_ptr<remote::Transfer> RemoteBatch::advance(RemoteCache& remote, Lookup lookup) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(is_planned_, true)) {
    plan(remote, lookup);
  }
  if (pending_pack_ && pending_pack_->is_done()) {
    pack_ = std::exchange(pending_pack_, nullptr);
    take_pack(remote, pack_->answer());
  }
  if (!pending_pack_ && !pack_names_.empty()) {
    pending_pack_ = remote.start({.name = std::move(pack_names_.back()), .format = remote::pack_format});
    pack_names_.pop_back();
  }

  if (!pending_pack_) {
    prefetch(remote);
  }
  return pending_pack_;
}

void RemoteBatch::prefetch(RemoteCache& remote) {
  std::erase_if(lacking_, [&](const std::string& request) { return packed_.contains(request); });
  for (const std::string& request : lacking_) {
    std::vector<std::string> names = names_to_fetch(request, gpu_target_);
    remote::Format format = remote::object_format;
    format.max_bytes = std::min(format.max_bytes, most_prefetched_bytes / (lacking_.size() * names.size()));
    for (std::string& name : names) {
      downloads_[request].push_back(remote.start({.name = std::move(name), .format = format}));
    }
  }
  lacking_.clear();
}

void RemoteBatch::plan(RemoteCache& remote, Lookup lookup) {
  std::vector<std::string> requests;
  for (const auto& member : members_) {
    try {
      const CompileInputs inputs = member();
      requests.push_back(inputs.request());
      const bool is_on_disk =
          remote.disk().is_published(inputs, gpu_target_) || remote.is_kept(inputs, gpu_target_);
      if (!is_on_disk || lookup == Lookup::remote) {
        lacking_.push_back(requests.back());
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): that member fails by itself
    }
  }

  // A check is of the single objects, since those are what a launch asks for.
  if (lookup != Lookup::remote && requests.size() > 1 &&
      lacking_.size() * members_per_lacking > requests.size()) {
    pack_names_ = pack_names_to_fetch(std::move(requests), gpu_target_);
    std::ranges::reverse(pack_names_);
  }
}

void RemoteBatch::take_pack(RemoteCache& remote, const remote::Answer& answer) {
  using enum remote::Answer::Kind;
  note_locked(answer);
  if (answer.kind != absent) {
    pack_names_.clear();
  }
  if (answer.is_failure()) {
    lacking_.clear();  // Each will ask for itself, so a server that is down is not sent hundreds of requests.
  }
  if (answer.kind == nonsense) {
    remote.warn(remote.about("sent a pack that is not used: " + answer.problem));
  }

  for (const std::string_view member : remote::unpack(answer.body, members_.size())) {
    if (const std::optional<remote::Object> object = remote::read_object(member)) {
      packed_.emplace(object->request, member);
    }
  }
}

RemoteBatch::Prefetched RemoteBatch::take(const std::string& request) {
  const std::scoped_lock lock(mutex_);
  const auto member = packed_.find(request);
  auto downloads = downloads_.extract(request);
  return {member != packed_.end() ? member->second : "",
          downloads ? std::move(downloads.mapped()) : Transfers(), failure_};
}

void RemoteBatch::note(const remote::Answer& answer) {
  const std::scoped_lock lock(mutex_);
  note_locked(answer);
}

void RemoteBatch::note_locked(const remote::Answer& answer) {
  faults_ = answer.is_failure() ? faults_ + 1 : 0;
  if (faults_ >= faults_before_giving_up || answer.kind > remote::Answer::Kind::fault) {
    failure_ = answer;
    downloads_.clear();
  }
}

}  // namespace kiln::detail
