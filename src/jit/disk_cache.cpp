#include "jit/disk_cache.hpp"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "cache/inventory.hpp"
#include "core/fail.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {
namespace {

void add_locations(std::vector<CacheLocation>& locations, const cache::Store& store, bool is_prebuilt) {
  for (cache::TargetDirectory& directory : cache::target_directories_in(store.root())) {
    const auto target = compile::Target::named(directory.target);
    const auto nvrtc = compile::Compiler::version_in(directory.compiler);
    if (target && nvrtc) {
      locations.push_back({&store, std::move(directory), *target, *nvrtc, is_prebuilt});
    }
  }
}

/// Returns the locations whose binaries can serve `gpu_target`, the best first. Equals keep their order.
std::vector<const CacheLocation*> usable_locations(const std::vector<CacheLocation>& locations,
                                                   const GpuTarget& gpu_target, bool with_prebuilt,
                                                   bool with_writable) {
  std::vector<const CacheLocation*> usable;
  for (const CacheLocation& location : locations) {
    if ((location.is_prebuilt ? with_prebuilt : with_writable) &&
        reasons_to_skip(location, gpu_target).empty()) {
      usable.push_back(&location);
    }
  }

  std::ranges::sort(usable, std::greater(), [&](const CacheLocation* it) {
    return std::tuple(it->is_prebuilt, it->target.output == compile::Output::cubin, it->target.capability,
                      it->target.features, it->is_made_by(gpu_target.compiler), it->nvrtc,
                      locations.data() - it);
  });
  return usable;
}

bool reads_prebuilt(Lookup lookup) {
  return lookup == Lookup::everywhere || lookup == Lookup::check;
}

std::string stamps_of(const BinaryRecord& record) {
  std::string stamps;
  for (const compile::ToolkitSnapshot& snapshot : record.dependencies.toolkit_snapshots) {
    stamps += snapshot.stamps;
  }
  return stamps;
}

}  // namespace

DiskCache::DiskCache(cache::Store writable, const std::vector<std::filesystem::path>& prebuilt,
                     Logger& logger, Counters& counters)
    : writable_(std::move(writable)),
      prebuilt_(prebuilt.begin(), prebuilt.end()),
      logger_(logger),
      counters_(counters) {}

std::optional<DiskCache::Hit> DiskCache::find(const CompileInputs& inputs, const GpuTarget& gpu_target,
                                              Lookup lookup) {
  const Counters::Timer timer(counters_, &RuntimeCounters::disk_time);
  const bool has_compiler = gpu_target.compiler != nullptr;

  const bool with_writable = reads_writable(lookup);
  const bool with_prebuilt = reads_prebuilt(lookup);
  const auto search = [&](const Locations& locations) -> std::optional<Hit> {
    for (const CacheLocation* const location :
         usable_locations(*locations, gpu_target, with_prebuilt, with_writable && !has_compiler)) {
      if (auto hit = read(*location, inputs, gpu_target, lookup)) {
        return hit;
      }
    }
    return std::nullopt;
  };

  // With a compiler, the writable cache has just one place for the entry, and need not be listed.
  const bool needs_list = (with_prebuilt && !prebuilt_.empty()) || !has_compiler;
  const Locations known = needs_list ? known_locations(false) : nullptr;
  std::optional<Hit> hit = known ? search(known) : std::nullopt;
  if (!hit && has_compiler && with_writable && (!with_prebuilt || gpu_target.takes(gpu_target.target))) {
    hit = read({&writable_, gpu_target.own_directory(), gpu_target.target, {}, false}, inputs, gpu_target,
               lookup);
  }

  // A directory may have been added since the caches were listed.
  if (!hit && known) {
    const Locations present = known_locations(true);
    hit = *present != *known ? search(present) : std::nullopt;
  }
  return hit;
}

void DiskCache::publish(const CompileInputs& inputs, const GpuTarget& gpu_target,
                        const compile::Compiled& binary, const RemoteNote& note) {
  const Counters::Timer timer(counters_, &RuntimeCounters::disk_time);
  writable_.write(gpu_target.key_for(inputs.hash),
                  encode_record(Provenance::of(inputs), binary.dependencies, binary, note));
}

bool DiskCache::is_published(const CompileInputs& inputs, const GpuTarget& gpu_target) const {
  return gpu_target.compiler != nullptr &&
         platform::stat_file(writable_.root() / gpu_target.key_for(inputs.hash).path());
}

std::vector<const cache::Store*> DiskCache::stores_for(Lookup lookup) const {
  std::vector<const cache::Store*> stores;
  for (const cache::Store& store : prebuilt_) {
    if (reads_prebuilt(lookup)) {
      stores.push_back(&store);
    }
  }
  if (reads_writable(lookup)) {
    stores.push_back(&writable_);
  }
  return stores;
}

/// A deployment that is given prebuilt directories does not have the writable cache of whoever checks them.
bool DiskCache::reads_writable(Lookup lookup) const {
  return lookup != Lookup::check || prebuilt_.empty();
}

std::vector<CacheLocation> DiskCache::list_locations() const {
  std::vector<CacheLocation> locations;
  for (const cache::Store& store : prebuilt_) {
    add_locations(locations, store, true);
  }
  if (writable_.may_read()) {
    add_locations(locations, writable_, false);
  }
  return locations;
}

/// The first listing warns of each prebuilt directory that can serve nothing.
DiskCache::Locations DiskCache::known_locations(bool refresh) {
  const std::scoped_lock lock(mutex_);
  const bool is_first = !locations_;
  if (is_first || refresh) {
    locations_ = std::make_shared<const std::vector<CacheLocation>>(list_locations());
  }
  if (!is_first) {
    return locations_;
  }

  for (const cache::Store& store : prebuilt_) {
    const std::string root = text_of(store.root());
    if (const auto reason = store.why_untrusted()) {
      logger_.write(LogLevel::warn, "KILN_PREBUILT names {}, which is not read: {}", root, *reason);
    } else if (std::ranges::count(*locations_, &store, &CacheLocation::store) == 0 &&
               cache::target_directories_in(store.root()).empty()) {
      logger_.write(LogLevel::warn, "KILN_PREBUILT names {}, which is no cache or cannot be read", root);
    }
  }
  return locations_;
}

std::optional<DiskCache::Hit> DiskCache::read(const CacheLocation& location, const CompileInputs& inputs,
                                              const GpuTarget& gpu_target, Lookup lookup) {
  const cache::Key key{location.directory, inputs.hash};
  auto record = read_record(*location.store, key);
  if (!record || (lookup == Lookup::signable && record->note.request != inputs.request())) {
    return std::nullopt;
  }

  const std::string old_stamps = stamps_of(*record);
  if (const auto reason = why_stale(record->dependencies, location, inputs, gpu_target)) {
    logger_.write(LogLevel::info, "passed over {}/{}: {}", text_of(location.store->root()), key.path(),
                  *reason);
    return std::nullopt;
  }

  if (!location.is_prebuilt && lookup != Lookup::check) {
    writable_.note_use(key);
    try {
      // A toolkit that was copied or installed again has new stamps. With those, the next hit need not read
      // it.
      if (stamps_of(*record) != old_stamps) {
        writable_.write(
            key, encode_record(record->provenance, record->dependencies, record->binary, record->note));
      }
    } catch (const Error& error) {
      logger_.write(LogLevel::debug, "{}", error.what());
    }
  }

  counters_.count(&RuntimeCounters::disk_hits);
  logger_.write(LogLevel::debug, "found {} in {}/{}", record->provenance.name(),
                text_of(location.store->root()), key.path());

  // Only a link needs to know what went into a binary, and a preload may hold thousands.
  compile::Compiled binary{std::move(record->binary)};
  if (record->provenance.is_object()) {
    binary.dependencies = std::move(record->dependencies);
  }
  return Hit{std::make_shared<const compile::Compiled>(std::move(binary)), location.target};
}

}  // namespace kiln::detail
