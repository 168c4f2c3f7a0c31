#include "deploy/push.hpp"

#include <map>
#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "core/size.hpp"
#include "deploy/warm_result.hpp"
#include "jit/remote_names.hpp"

namespace kiln::deploy {
namespace {

const remote::SecretKey& signing_key_of(detail::RemoteCache& remote) {
  const std::optional<remote::SecretKey>& key = remote.keyring().own;
  if (!key) {
    fail(ErrorCode::invalid_argument,
         "a push needs KILN_REMOTE_SIGNING_KEY, which names the file that `kiln key generate` has written");
  }
  return *key;
}

/// The objects for one kind of GPU.
struct Pack {
  std::vector<std::string> requests;
  std::vector<std::string> objects;
};

using Packs = std::map<const detail::GpuTarget*, Pack>;

/// Refuses a target whose objects would replace those of an earlier one.
void require_own_names(const detail::GpuTarget& gpu_target, const Packs& packs) {
  for (const auto& [other, pack] : packs) {
    if (other->target != gpu_target.target && detail::kind_of(*other) == detail::kind_of(gpu_target)) {
      fail(ErrorCode::invalid_argument,
           "a remote cache has one binary for each compute capability, so it cannot take both {} and {}",
           other->target.name(), gpu_target.target.name());
    }
  }
}

}  // namespace

Push::Push(detail::BinaryCache& cache)
    : cache_(cache), remote_(cache.remote()), key_(signing_key_of(remote_)) {
  const std::string name = detail::marker_name();
  finish(*start(name, std::make_shared<const std::string>(remote::seal({name, "", "", ""}, key_)),
                remote::object_format));

  // A proxy's sign-in page answers 200 to anything, and stores nothing.
  if (const auto marker = remote_.start({.name = name});
      await(*marker).kind == remote::Answer::Kind::nonsense) {
    fail(ErrorCode::remote_failed, "{}",
         remote_.about("does not return what was uploaded. Check KILN_REMOTE"));
  }
}

void Push::upload(const std::vector<RequiredBinary>& binaries, WarmReport& report) {
  const auto attempt = [&](std::size_t index, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      set_failure(report.results[index], error, std::current_exception());
    }
  };

  Packs packs;
  std::map<std::size_t, detail::Transfers> uploads;
  for (std::size_t i = 0; i < binaries.size(); ++i) {
    if (!report.results[i].binary) {
      continue;
    }
    attempt(i, [&] {
      const auto object = std::make_shared<const std::string>(object_for(binaries[i]));
      require_own_names(binaries[i].gpu_target(), packs);
      Pack& pack = packs[&binaries[i].gpu_target()];
      pack.requests.push_back(binaries[i].inputs().request());
      pack.objects.push_back(*object);
      for (std::string& name : detail::names_to_push(pack.requests.back(), binaries[i].gpu_target())) {
        auto upload = start(std::move(name), object, remote::object_format);
        uploads[i].push_back(std::move(upload));
      }
    });
  }

  // An upload fails only after all its attempts, so the others are not worth waiting for then.
  std::exception_ptr failure;
  for (const auto& entry : uploads) {
    attempt(entry.first, [&] {
      for (const auto& upload : entry.second) {
        if (failure && !upload->is_done()) {
          std::rethrow_exception(failure);
        }
        finish(*upload);
      }
      report.results[entry.first].is_pushed = true;
    });
    failure = failure ? failure : report.results[entry.first].exception;
  }

  for (auto& [gpu_target, pack] : packs) {
    // A pack only saves requests, so one that is too large is left out.
    const auto bytes = std::make_shared<const std::string>(remote::pack(pack.objects));
    if (report.complete() && pack.objects.size() > 1 && bytes->size() <= remote::pack_format.max_bytes) {
      finish(*start(detail::pack_name_to_push(std::move(pack.requests), *gpu_target), bytes,
                    remote::pack_format));
    }
  }
}

/// Signs the entry that was compiled here. What was fetched is passed on as it is, and only if this key has
/// signed it.
std::string Push::object_for(const RequiredBinary& required) const {
  const detail::CompileInputs inputs = required.inputs();
  const detail::GpuTarget& gpu_target = required.gpu_target();
  if (auto kept = remote_.find_kept({inputs, gpu_target, detail::Lookup::signable})) {
    return std::move(kept->object);
  }

  const auto record = detail::read_record(cache_.disk().writable(), gpu_target.key_for(inputs.hash));
  if (!record || record->note.request != inputs.request()) {
    fail(ErrorCode::system_failed, "the entry of {} was removed or replaced before it could be pushed",
         required.name());
  }
  return seal(*record, gpu_target, key_);
}

std::shared_ptr<remote::Transfer> Push::start(std::string name, std::shared_ptr<const std::string> bytes,
                                              remote::Format format) const {
  if (bytes->size() > format.max_bytes) {
    fail(ErrorCode::remote_failed, "a binary of {} cannot be pushed, since the limit is {}",
         size_text(bytes->size()), size_text(format.max_bytes));
  }
  return remote_.start({.name = std::move(name), .format = format, .upload = std::move(bytes)});
}

const remote::Answer& Push::await(const remote::Transfer& transfer) const {
  while (!transfer.wait_for(std::chrono::milliseconds(10))) {
    cache_.throw_if_stopped(detail::policies::push);
  }
  return transfer.answer();
}

/// Waits for an upload, and throws unless it has arrived.
void Push::finish(const remote::Transfer& upload) const {
  if (await(upload).kind != remote::Answer::Kind::done) {
    fail(ErrorCode::remote_failed, "{}", remote_.about("did not take an upload: " + upload.answer().problem));
  }
}

}  // namespace kiln::deploy
