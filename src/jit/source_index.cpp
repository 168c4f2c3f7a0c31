#include "jit/source_index.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include <kiln/error.hpp>
#include <kiln/version.hpp>

#include "compile/compiler.hpp"
#include "compile/source/tree_reader.hpp"
#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {
namespace {

using namespace std::chrono_literals;

/// Entries share this many files, so they need no eviction.
constexpr unsigned slots = 1024;

/// The paths of one folder that were looked at.
struct StampedFolder {
  std::size_t base;
  std::string path;
  std::vector<std::string> names = {};
};

void write_stamp(ByteWriter& writer, const std::optional<platform::FileStamp>& stamp) {
  writer.number(stamp ? stamp->bytes + 1 : 0);
  if (stamp) {
    writer.number(stamp->id);
    writer.number(static_cast<std::uint64_t>(stamp->changed.count()));
  }
}

std::string digest_of_present_stamps(const std::vector<StampedFolder>& folders,
                                     const std::vector<std::filesystem::path>& bases) {
  ByteWriter writer;
  for (const StampedFolder& folder : folders) {
    std::vector<const char*> names;
    std::ranges::transform(folder.names, std::back_inserter(names), &std::string::c_str);
    for (const auto& stamp :
         platform::FileStamper(path_of(text_of(bases.at(folder.base)) + folder.path)).stamp({}, names)) {
      write_stamp(writer, stamp);
    }
  }
  return digest(writer.bytes());
}

/// A file may change again within one tick of its file system's clock, and keep its stamp. A clock that gives
/// no fractions of a second may tick as seldom as every two.
bool is_too_new(const platform::FileStamp& stamp, std::chrono::system_clock::time_point start) {
  const std::chrono::nanoseconds tick = stamp.changed % 10ms == 0ns ? 2s : 50ms;
  return std::chrono::abs(start.time_since_epoch() - stamp.changed) < tick;
}

}  // namespace

SourceIndex::SourceIndex(cache::Store store, const std::string& key, const Source& source,
                         const ProgramOptions& given, const std::vector<std::string>& options)
    : store_(std::move(store)),
      key_(formatted("{}{}{}", key, compile::preparation_digest, version())),
      slot_{{std::string(cache::sources_folder), std::string(cache::sources_directory)},
            formatted("{:03x}", ByteReader(key).number() % slots)},
      bases_{{}, source.path().parent_path()},
      options_(options) {
  slot_.hash.resize(2 * key.size(), '0');
  bases_.insert(bases_.end(), given.include_dirs.begin(), given.include_dirs.end());
}

std::optional<std::string> SourceIndex::find() const {
  const std::string payload = store_.read(slot_).value_or("");
  ByteReader reader(payload);
  if (reader.string() != key_) {
    return std::nullopt;
  }

  const std::vector<std::string> macros_read = reader.strings();
  const bool has_same_options =
      reader.string() ==
      digest(
          join(compile::options_that_shape_tree(options_, {macros_read.begin(), macros_read.end()}), "\n"));
  const std::string tree(reader.string());
  const std::string_view stamps = reader.string();
  std::vector<StampedFolder> folders;
  while (!reader.finished() && !reader.failed()) {
    folders.push_back({reader.number() % bases_.size(), std::string(reader.string()), reader.strings()});
  }
  return has_same_options && !reader.failed() && digest_of_present_stamps(folders, bases_) == stamps
             ? std::optional(tree)
             : std::nullopt;
}

void SourceIndex::store(const compile::SourceTree& tree, const std::string& digest,
                        std::chrono::system_clock::time_point start) const try {
  const auto is_unsure = [&](const auto& it) { return it.second && is_too_new(*it.second, start); };
  if (!tree.stamps || std::ranges::any_of(*tree.stamps, is_unsure) || !store_.is_on()) {
    return;
  }

  std::map<std::string, std::map<std::string, std::optional<platform::FileStamp>>> by_folder;
  for (const auto& [native, stamp] : *tree.stamps) {
    const std::filesystem::path path(native);
    by_folder[text_of(path.parent_path())][text_of(path.filename())] = stamp;
  }

  std::vector<StampedFolder> folders;
  ByteWriter as_read;
  for (const auto& [path, files] : by_folder) {
    const auto shared_length = [&, &whole = path](const std::filesystem::path& it) {
      return whole.starts_with(text_of(it)) ? text_of(it).size() : 0;
    };
    const auto base = std::ranges::max_element(bases_, {}, shared_length);
    StampedFolder& folder = folders.emplace_back(
        StampedFolder{static_cast<std::size_t>(base - bases_.begin()), path.substr(shared_length(*base))});
    for (const auto& [name, stamp] : files) {
      folder.names.push_back(name);
      write_stamp(as_read, stamp);
    }
  }

  // The stamps from before the reading tell what was read only if they are still the same after it.
  const std::string stamps = kiln::digest(as_read.bytes());
  if (digest_of_present_stamps(folders, bases_) != stamps) {
    return;
  }

  ByteWriter writer;
  writer.string(key_);
  writer.strings({tree.macros_read.begin(), tree.macros_read.end()});
  writer.string(kiln::digest(join(compile::options_that_shape_tree(options_, tree.macros_read), "\n")));
  writer.string(digest);
  writer.string(stamps);
  for (const StampedFolder& folder : folders) {
    writer.number(folder.base);
    writer.string(folder.path);
    writer.strings(folder.names);
  }
  store_.write_lasting(slot_, writer.bytes());
} catch (const Error&) {
  // The next process reads the source again, as this one did.
  return;
}

}  // namespace kiln::detail
