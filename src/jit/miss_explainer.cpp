#include "jit/miss_explainer.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <tuple>

#include "cache/entry.hpp"
#include "cache/inventory.hpp"
#include "compile/options/flags.hpp"
#include "core/text.hpp"
#include "jit/binary_record.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"
#include "platform/system.hpp"

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

using Lines = std::vector<std::string>;

/// Returns the lines of `these` that are not among `those`.
Lines without(Lines these, const Lines& those) {
  const std::set<std::string_view> known(those.begin(), those.end());
  std::erase_if(these, [&](const std::string& it) { return known.contains(it); });
  return these;
}

std::string join_or(const Lines& words, std::string_view none) {
  return words.empty() ? std::string(none) : join(words, " ");
}

void add_file_differences(Lines& differences, const Provenance& has, const Provenance& wanted) {
  std::map<std::string_view, std::string_view> digests;
  for (std::size_t i = 0; i < has.files.size(); ++i) {
    digests.emplace(has.files[i], has.digests[i]);
  }

  for (std::size_t i = 0; i < wanted.files.size(); ++i) {
    const auto known = digests.find(wanted.files[i]);
    const std::string_view kind = i == 0 ? "source" : "header";
    if (known == digests.end()) {
      differences.push_back(formatted("it was made without the {} {}", kind, wanted.files[i]));
    } else if (known->second != wanted.digests[i]) {
      differences.push_back(formatted("it was made from another text {}of the {} {}",
                                      compile::wants_line_information(wanted.options) ? "or path " : "", kind,
                                      wanted.files[i]));
    }
  }
  for (const std::string& file : without(has.files, wanted.files)) {
    differences.push_back(formatted("it was made with the header {}, which is not included now", file));
  }
}

Lines differences_between(const Provenance& has, const Provenance& wanted) {
  Lines differences;
  if (has.instantiations != wanted.instantiations) {
    differences.push_back("it holds " + join_or(has.instantiations, "no template's instantiation"));
  }
  if (has.options != wanted.options) {
    const bool is_order = std::ranges::is_permutation(has.options, wanted.options);
    differences.push_back(
        formatted("it has the options {} in place of {}",
                  join_or(is_order ? has.options : without(has.options, wanted.options), "(none)"),
                  join_or(is_order ? wanted.options : without(wanted.options, has.options), "(none)")));
  }
  add_file_differences(differences, has, wanted);

  // kiln's version is in no key, but it decides the text of kiln's own kernels and the choice among them.
  if (!differences.empty() && has.kiln_version != wanted.kiln_version) {
    differences.push_back(
        formatted("it was made by kiln {}, and this is kiln {}", has.kiln_version, wanted.kiln_version));
  }
  return differences;
}

/// Searches the caches for the entry that is most like a wanted one.
class MissExplainer {
 public:
  MissExplainer(const CompileInputs& inputs, const GpuTarget& gpu_target)
      : gpu_target_(gpu_target), inputs_(inputs), wanted_(Provenance::of(inputs)) {}

  Lines search(std::vector<CacheLocation> locations) && {
    std::ranges::sort(locations, {},
                      [&](const CacheLocation& it) { return reasons_to_skip(it, gpu_target_).size(); });
    for (const CacheLocation& location : locations) {
      consider_own_hash(location);
    }

    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    const auto read_in_time = [&](const CacheLocation& location) {
      return for_each_key(location.store->root(), location.directory, [&](const cache::Key& key) {
        consider(location, key);
        return std::chrono::steady_clock::now() < deadline;
      });
    };
    const bool is_complete = nearest_ || !lines_.empty() || std::ranges::all_of(locations, read_in_time);

    if (nearest_) {
      std::ranges::transform(nearest_->differences, nearest_->differences.begin(), printable_line);
      lines_.push_back(formatted("The nearest entry is {}, but:\n  - {}", text_of(nearest_->path),
                                 join(nearest_->differences, "\n  - ")));
    } else if (lines_.empty()) {
      lines_.push_back(formatted("No entry {}was made from {}.",
                                 is_complete ? "" : "that there was time to read ", wanted_.files.front()));
    }
    return std::move(lines_);
  }

 private:
  struct Neighbour {
    std::tuple<std::size_t, std::size_t> distance;
    fs::path path;
    Lines differences;
  };

  /// If the wanted entry's own file is there but cannot be used, this notes why.
  void consider_own_hash(const CacheLocation& location) {
    const cache::Key key{location.directory, inputs_.hash};
    if (consider(location, key)) {
      return;
    }

    std::error_code error;
    const fs::path path = location.store->root() / key.path();
    platform::read_file(path, error);
    if (error == std::errc::no_such_file_or_directory) {
      return;
    }
    if (const auto reason = cache::why_untrusted(location.store->root(), key.path())) {
      lines_.push_back(formatted("Its entry {} is not read: {}.", text_of(path), *reason));
    } else {
      lines_.push_back(error ? formatted("Its entry {} cannot be read: {}.", text_of(path), error.message())
                             : formatted("Its entry {} is damaged.", text_of(path)));
    }
  }

  /// Keeps an entry if it is the nearest so far. Returns whether it could be read.
  bool consider(const CacheLocation& location, const cache::Key& key) {
    auto record = read_record(*location.store, key);
    if (!record || record->provenance.files.front() != wanted_.files.front()) {
      return record.has_value();
    }

    Lines differences = reasons_to_skip(location, gpu_target_);
    std::ranges::move(differences_between(record->provenance, wanted_), std::back_inserter(differences));
    if (differences.empty()) {
      differences.push_back(why_stale(record->dependencies, location, inputs_, gpu_target_)
                                .value_or("it was made with other options of kiln's own, or only just now"));
    }

    constexpr std::size_t longest_name = 500;
    const auto names = [](const Provenance& it) {
      return join(it.instantiations, " ").substr(0, longest_name);
    };
    const std::tuple distance(edit_distance(names(record->provenance), names(wanted_)), differences.size());
    if (!nearest_ || distance < nearest_->distance) {
      nearest_ = {distance, location.store->root() / key.path(), std::move(differences)};
    }
    return true;
  }

  const GpuTarget& gpu_target_;
  const CompileInputs& inputs_;
  Provenance wanted_;
  Lines lines_;
  std::optional<Neighbour> nearest_;
};

Lines faults_of(const DiskCache& disk) {
  Lines faults;
  const cache::Store& store = disk.writable();
  std::vector<cache::Store> listed = disk.prebuilt();
  if (store.may_read() &&
      platform::check_access(platform::Access::list, store.root() / cache::format_folder) !=
          std::errc::no_such_file_or_directory) {
    listed.push_back(store);
  }
  for (const cache::Store& it : listed) {
    for (const std::string& reason : cache::listing_errors(it.root())) {
      faults.push_back(formatted("A cache is at fault: {}.", reason));
    }
  }

  if (!store.is_on()) {
    faults.emplace_back("The writable cache is off.");
  } else if (const auto reason = store.why_untrusted()) {
    faults.push_back(formatted("The cache directory {} is not read: {}.", text_of(store.root()), *reason));
  }
  return faults;
}

std::string request_text(const manifest::Document& entry, const CompileInputs& inputs,
                         const GpuTarget& gpu_target) {
  if (entry.ops.empty()) {
    const manifest::ProgramEntry& program = entry.programs.front();
    return formatted("{} of {}{}{} for {}", join_or(program.kernels, "the binary"), program.source,
                     inputs.options.empty() ? "" : " with ", join(inputs.options, " "),
                     gpu_target.target.name());
  }

  return formatted("{} for {}, as {},", manifest::name_of(entry.ops.front()), gpu_target.target.name(),
                   Provenance::of(inputs).name());
}

/// Returns the manifest on one line, unless that is too long to paste or cannot be written as JSON.
std::optional<std::string> short_manifest(const manifest::Document& entry) try {
  constexpr std::size_t longest = 1000;
  const std::string text = entry.ops.empty()
                               ? R"({"programs": [)" + write_entry(entry.programs.front()) + "]}"
                               : R"({"ops": [)" + write_entry(entry.ops.front()) + "]}";
  return text.size() <= longest ? std::optional(text) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

/// Returns a directory as one word of this system's shells.
std::string directory_word(const std::string& directory) {
  if (!platform::is_windows) {
    return shell_word(directory);
  }

  // cmd and PowerShell agree on no way to quote these, and a last backslash would escape the quote.
  const bool can_be_quoted = directory.find_first_of("%$`!\"") == npos;
  return can_be_quoted ? formatted("\"{}{}\"", directory, directory.ends_with('\\') ? "." : "") : "DIRECTORY";
}

std::string remedy_for(const manifest::Document& entry, const GpuTarget& gpu_target,
                       const fs::path& directory) {
  const std::string place = directory.empty() ? "warm" : text_of(directory);
  const std::string options = formatted(
      "--arch {}{} --cache-dir {}", gpu_target.is_exact ? gpu_target.target.name() : gpu_target.gpu.text(),
      gpu_target.driver ? " --driver " + gpu_target.driver->text() : "", directory_word(place));

  // Windows's shells agree on no way to quote JSON.
  if (const auto text = platform::is_windows ? std::nullopt : short_manifest(entry)) {
    return formatted(
        "Add it to the manifest, or record it with KILN_RECORD. To add it to the cache now, run where NVRTC "
        "is:\n"
        "  printf %s {} | kiln warm - {}",
        shell_word(*text), options);
  }
  return "To add it, run the program once with KILN_RECORD=app.json, and then where NVRTC is:\n  kiln warm "
         "app.json " +
         options;
}

}  // namespace

std::string explain_miss(const DiskCache& disk, const CompileInputs& inputs, const GpuTarget& gpu_target,
                         const ManifestEntrySource& entry_source, const std::string& of_remote) {
  const manifest::Document entry = entry_source.describe();
  Lines lines = {printable_line(request_text(entry, inputs, gpu_target)) + " is in no cache."};
  if (!of_remote.empty()) {
    lines.push_back(of_remote);
  }
  std::ranges::move(faults_of(disk), std::back_inserter(lines));
  std::ranges::move(MissExplainer(inputs, gpu_target).search(disk.list_locations()),
                    std::back_inserter(lines));
  lines.push_back(remedy_for(entry, gpu_target,
                             (disk.prebuilt().empty() ? disk.writable() : disk.prebuilt().front()).root()));
  return join(lines, "\n");
}

}  // namespace kiln::detail
