#include "compile/toolkit/snapshot.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <utility>

#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

/// A file may change again within the tick of its file system's clock, and keep its stamp.
constexpr std::chrono::seconds coarsest_file_clock(2);

/// CUB reaches over 700 headers in about 60 folders, which take one thread about a millisecond to stamp.
int threads_for(const ToolkitSnapshot& snapshot) {
  constexpr std::size_t folders_per_thread = 12;
  const auto wanted = static_cast<int>(snapshot.folders.size() / folders_per_thread);
  return wanted > 1 ? std::min(wanted, platform::usable_cores()) : 1;
}

std::vector<std::size_t> indices_below(std::size_t count) {
  std::vector<std::size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::vector<const char*> names_in(const ToolkitFolder& folder) {
  std::vector<const char*> names;
  for (std::size_t at = 0; at < folder.names.size(); at += std::string_view(names.back()).size() + 1) {
    names.push_back(folder.names.c_str() + at);
  }
  return names;
}

/// Returns the digest of the stamps of one folder's headers, or "" if one is too new to trust.
std::string stamp_folder(const ToolkitFolder& folder, const std::vector<platform::FileStamper>& directories) {
  const std::vector<const char*> names = names_in(folder);
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  std::vector<std::uint64_t> numbers;
  for (const platform::FileStamper& directory : directories) {
    std::uint64_t index = 0;
    for (const auto& stamp : directory.stamp(folder.path, names)) {
      if (stamp && std::chrono::abs(now - stamp->changed) < coarsest_file_clock) {
        return {};
      }
      if (stamp) {
        numbers.insert(numbers.end(),
                       {index, stamp->id, stamp->bytes, static_cast<std::uint64_t>(stamp->changed.count())});
      }
      ++index;
    }
  }
  return digest({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(std::uint64_t)});
}

/// Returns the digest of the stamps of all headers, or "" if one is too new to trust.
std::string stamp_headers(const ToolkitSnapshot& snapshot, IncludePath directories) {
  const std::vector<ToolkitFolder>& folders = snapshot.folders;
  const std::vector<platform::FileStamper> opened(directories.begin(), directories.end());
  std::vector<std::string> stamps(folders.size());
  const auto too_new = leftovers_of(indices_below(folders.size()), threads_for(snapshot), [&](std::size_t i) {
    stamps[i] = stamp_folder(folders[i], opened);
    return !stamps[i].empty();
  });
  return too_new.empty() ? digest(join(stamps, "")) : "";
}

}  // namespace

std::string digest_of(const ToolkitSnapshot& snapshot) {
  std::string listed;
  for (const ToolkitFolder& folder : snapshot.folders) {
    listed += digest(folder.path + folder.names + folder.contents);
  }
  return digest(listed);
}

std::vector<ToolkitFolder> pack_headers(const std::vector<ToolkitHeader>& headers) {
  std::map<std::string_view, std::vector<const ToolkitHeader*>> by_folder;
  for (const ToolkitHeader& header : headers) {
    by_folder[folder_of(header.name)].push_back(&header);
  }

  std::vector<ToolkitFolder> folders;
  for (const auto& [path, members] : by_folder) {
    std::string names;
    ByteWriter contents;
    for (const ToolkitHeader* const header : members) {
      names.append(header->name, path.size()).push_back('\0');
      contents.string(header->digest);
      contents.number(header->is_probed ? 1 : 0);
    }
    folders.push_back({std::string(path), std::move(names), contents.bytes()});
  }
  return folders;
}

std::vector<ToolkitHeader> unpack_headers(const std::vector<ToolkitFolder>& folders) {
  std::vector<ToolkitHeader> headers;
  for (const ToolkitFolder& folder : folders) {
    ByteReader contents(folder.contents);
    for (const char* const name : names_in(folder)) {
      headers.push_back({folder.path + name, std::string(contents.string()), contents.number() != 0});
    }
  }
  return headers;
}

std::optional<std::string> find_changed_header(ToolkitSnapshot& snapshot, IncludePath directories,
                                               MissingHeader missing) {
  // The stamps are taken first, so that an edit after the reading shows in the next ones.
  std::string stamps = stamp_headers(snapshot, directories);
  if (!stamps.empty() && stamps == snapshot.stamps) {
    return std::nullopt;
  }

  const std::vector<ToolkitHeader> headers = unpack_headers(snapshot.folders);
  const auto is_unchanged = [&](std::size_t i) {
    const ToolkitHeader& header = headers[i];
    const std::string present = read_toolkit_header(header.name, directories).digest;
    return present == header.digest ||
           (present.empty() && missing == MissingHeader::is_ignored && !header.is_probed);
  };
  const auto changed = leftovers_of(indices_below(headers.size()), threads_for(snapshot), is_unchanged);
  if (!changed.empty()) {
    return headers[changed.front()].name;
  }
  snapshot.stamps = std::move(stamps);
  return std::nullopt;
}

HeaderContents read_toolkit_header(const std::string& name, IncludePath directories) {
  HeaderContents contents;
  for (const std::filesystem::path& directory : directories) {
    std::error_code error;
    std::string text = replace_all(platform::read_file(directory / path_of(name), error), "\r\n", "\n");
    if (!error && std::ranges::count(contents.texts, text) == 0) {
      contents.digest += digest(text);
      contents.texts.push_back(std::move(text));
    }
  }
  return contents;
}

std::string_view folder_of(std::string_view name) {
  return name.substr(0, name.rfind('/') + 1);
}

}  // namespace kiln::compile
