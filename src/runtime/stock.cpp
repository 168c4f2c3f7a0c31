#include "runtime/stock.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "cache/inventory.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {
namespace {

using compile::Output;

void add_locations(std::vector<Location>& locations, const std::filesystem::path& root, bool is_prebuilt) {
  for (cache::Shelf& shelf : cache::shelves_in(root)) {
    const auto target = compile::Target::named(shelf.target);
    const auto nvrtc = compile::Compiler::version_in(shelf.compiler);
    if (target && nvrtc) {
      locations.push_back({root, std::move(shelf), *target, *nvrtc, is_prebuilt});
    }
  }
}

/// The greater, the closer.
auto closeness(const Location& location, const Destination& destination) {
  const compile::Target& target = location.target;
  const bool is_present_build =
      destination.compiler != nullptr && location.shelf.compiler == destination.compiler->identity();
  return std::tuple(location.is_prebuilt, target.output == Output::cubin, target.capability, target.reach,
                    is_present_build, location.nvrtc);
}

}  // namespace

std::vector<std::string> objections_to(const Location& location, const Destination& destination) {
  std::vector<std::string> objections;
  const compile::Target& target = location.target;
  if (destination.is_exact ? target != destination.target : !runs_on(target, destination.gpu)) {
    objections.push_back(formatted("its target is {}, which a GPU of capability {} cannot run", target.name(),
                                   destination.gpu.text()));
  } else if (!destination.takes(target)) {
    objections.push_back(
        formatted("its target is {}: PTX, which the driver would have to compile", target.name()));
  }

  if (destination.driver && !can_load(*destination.driver, target.output, location.nvrtc)) {
    objections.push_back(formatted("its compiler is NVRTC {}, too new for a driver that supports CUDA {}",
                                   location.nvrtc.text(), destination.driver->text()));
  } else if (!location.is_prebuilt && destination.compiler != nullptr && objections.empty() &&
             location.shelf != destination.own_shelf()) {
    const cache::Shelf own = destination.own_shelf();
    objections.push_back(
        formatted("its target and compiler are {} and {}, but the writable cache serves only {} and {}. "
                  "As KILN_PREBUILT it would serve any that can run",
                  location.shelf.target, location.shelf.compiler, own.target, own.compiler));
  }
  return objections;
}

Stock::Stock(const Settings& settings, Logger& logger, Counters& counters)
    : settings_(settings),
      logger_(logger),
      counters_(counters),
      store_(settings.cache_dir, settings.cache_max_size) {}

std::optional<Stocked> Stock::find(const Blueprint& blueprint, const Destination& destination, Use use) {
  const bool has_compiler = destination.compiler != nullptr;
  const bool has_others = !settings_.prebuilt.empty() || !has_compiler;
  const Locations known = has_others ? known_locations(false) : nullptr;
  auto found = known ? find_among(*known, blueprint, destination, use) : std::nullopt;

  if (!found && has_compiler && destination.takes(destination.target)) {
    found = find_own(blueprint, destination, use);
  }
  if (!found && known) {
    if (const Locations present = known_locations(true); *present != *known) {
      found = find_among(*present, blueprint, destination, use);
    }
  }
  return found;
}

std::optional<Stocked> Stock::find_own(const Blueprint& blueprint, const Destination& destination, Use use) {
  const Counters::Timer timer(counters_, &RuntimeCounters::disk_time);
  const cache::Key key{destination.own_shelf(), blueprint.hash};
  auto record = store_.may_read() ? read_record(store_.root(), key) : std::nullopt;
  if (!record) {
    return std::nullopt;
  }

  if (ToolkitParts::of(blueprint, *destination.compiler).supersede(record->toolkit)) {
    return std::nullopt;
  }
  return serve(std::move(*record), {store_.root(), key.shelf, destination.target, {}, false}, key, use);
}

void Stock::publish(const Blueprint& blueprint, const Destination& destination, const Binary& binary) {
  const Counters::Timer timer(counters_, &RuntimeCounters::disk_time);
  store_.write(
      {destination.own_shelf(), blueprint.hash},
      encode_record(Provenance::of(blueprint), ToolkitParts::of(blueprint, *destination.compiler), binary));
}

std::vector<Location> Stock::locations() const {
  std::vector<Location> locations;
  for (const std::filesystem::path& root : settings_.prebuilt) {
    add_locations(locations, root, true);
  }
  if (store_.may_read()) {
    add_locations(locations, store_.root(), false);
  }
  return locations;
}

void Stock::warn_of_useless_prebuilt(const std::vector<Location>& present) const {
  for (const std::filesystem::path& root : settings_.prebuilt) {
    if (std::ranges::count(present, root, &Location::root) == 0 && cache::shelves_in(root).empty()) {
      logger_.write(LogLevel::warn, "KILN_PREBUILT names {}, which is no cache or cannot be read",
                    text_of(root));
    }
  }
}

Stock::Locations Stock::known_locations(bool refresh) {
  const Counters::Timer timer(counters_, &RuntimeCounters::disk_time);
  const std::scoped_lock lock(mutex_);
  if (locations_ && !refresh) {
    return locations_;
  }

  std::vector<Location> present = locations();
  if (!locations_) {
    warn_of_useless_prebuilt(present);
  }
  locations_ = std::make_shared<const std::vector<Location>>(std::move(present));
  return locations_;
}

std::optional<Stocked> Stock::find_among(const std::vector<Location>& locations, const Blueprint& blueprint,
                                         const Destination& destination, Use use) {
  const Counters::Timer timer(counters_, &RuntimeCounters::disk_time);
  std::vector<const Location*> candidates;
  for (const Location& location : locations) {
    const bool is_left_to_find_own = !location.is_prebuilt && destination.compiler != nullptr;
    if (!is_left_to_find_own && objections_to(location, destination).empty()) {
      candidates.push_back(&location);
    }
  }
  std::ranges::sort(candidates, std::greater(), [&](const Location* it) {
    return std::pair(closeness(*it, destination), locations.data() - it);
  });

  for (const Location* const location : candidates) {
    const cache::Key key{location->shelf, blueprint.hash};
    if (auto record = read_record(location->root, key)) {
      return serve(std::move(*record), *location, key, use);
    }
  }
  return std::nullopt;
}

Stocked Stock::serve(BinaryRecord record, const Location& location, const cache::Key& key, Use use) {
  if (!location.is_prebuilt && use == Use::counts) {
    store_.note_use(key);
  }
  counters_.count(&RuntimeCounters::disk_hits);
  logger_.write(LogLevel::debug, "found {} in {}/{}", record.provenance.name(), text_of(location.root),
                key.path());
  return {std::make_shared<const Binary>(std::move(record.binary)), location.target};
}

}  // namespace kiln::detail
