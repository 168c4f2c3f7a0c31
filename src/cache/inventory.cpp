#include "cache/inventory.hpp"

#include <algorithm>

#include "cache/entry.hpp"
#include "core/bytes.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"

namespace kiln::cache {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t hash_digits = 32;

/// Removes the run of `characters` that starts `text`, and returns whether there was one.
bool consume_run(std::string_view& text, std::string_view characters = "0123456789") {
  const std::size_t length = std::min(text.find_first_not_of(characters), text.size());
  text.remove_prefix(length);
  return length > 0;
}

/// Matches a name such as "sm_90a", but not a user's copy such as "sm_90a.old".
bool is_target_name(std::string_view name) {
  return (consume(name, "sm_") || consume(name, "compute_")) && consume_run(name) &&
         (name.empty() || name == "a" || name == "f");
}

/// Matches a name such as "cuda-13.0-1f2e3d4c5b6a7988".
bool is_compiler_name(std::string_view name) {
  return consume(name, "cuda-") && consume_run(name) && consume(name, ".") && consume_run(name) &&
         consume(name, "-") && from_hex(name);
}

/// Matches a name such as "gpu-nvidia-h100-132sm".
bool is_gpu_name(std::string_view name) {
  std::string_view count = name.substr(name.rfind('-') + 1);
  return consume(name, tuning_directory_start) &&
         consume_run(name, "abcdefghijklmnopqrstuvwxyz0123456789-") && name.empty() && consume_run(count) &&
         count == "sm";
}

/// A folder or a file on the way from the format's folder to an entry.
struct Node {
  enum class Level { format, target, compiler, folder, entry, temporary_file };

  Level level = Level::format;
  std::string path = std::string(format_folder);
  Key key = {};  ///< as much of it as the path shows

  [[nodiscard]] Contents contents() const {
    if (key.target_directory.target == sources_folder) {
      return Contents::source_indices;
    }
    return key.target_directory.target == tuning_folder ? Contents::tuning_results : Contents::binaries;
  }

  [[nodiscard]] bool is_directory_name(std::string_view name) const {
    if (contents() == Contents::source_indices) {
      return name == sources_directory;
    }
    if (key.target_directory.target == remote_folder) {
      return name == objects_directory;
    }
    return contents() == Contents::tuning_results ? is_gpu_name(name) : is_compiler_name(name);
  }

  /// Returns the node called `name` within this one, or nothing if kiln gives no such name.
  [[nodiscard]] std::optional<Node> child(const std::string& name) const {
    const std::string child_path = path + '/' + name;
    const std::string hash = name.substr(0, hash_digits);
    const TargetDirectory& directory = key.target_directory;
    if (level == Level::format &&
        (is_target_name(name) || name == tuning_folder || name == sources_folder || name == remote_folder)) {
      return Node{Level::target, child_path, {{name, ""}, ""}};
    }
    if (level == Level::target && is_directory_name(name)) {
      return Node{Level::compiler, child_path, {{directory.target, name}, ""}};
    }
    if (level == Level::compiler && name.size() == 2 && from_hex(name)) {
      return Node{Level::folder, child_path, {directory, name}};
    }
    if (level == Level::folder && hash.size() == hash_digits && hash.starts_with(key.hash) &&
        from_hex(hash) && (name == hash || platform::is_temporary_name(name, hash))) {
      return Node{name == hash ? Level::entry : Level::temporary_file, child_path, {directory, hash}};
    }
    return std::nullopt;
  }
};

/// Visits `node` and then, if `visit` returns true for it, the nodes within it, in the order of their names.
void walk(const fs::path& root, const Node& node, const std::function<bool(const Node&)>& visit) {
  if (visit(node) && node.level < Node::Level::entry) {
    for (const std::string& name : platform::list_directory(root / node.path, "")) {
      if (const auto child = node.child(name)) {
        walk(root, *child, visit);
      }
    }
  }
}

/// Returns whether `path` is a real directory that can be listed. If it is not, the inventory notes why.
bool may_enter(const fs::path& path, Inventory& inventory) {
  const auto status = platform::stat_file(path);
  if (status && status->is_link) {
    inventory.links.push_back(text_of(path) + " is a link, which is not followed");
  }
  if (!status || !status->is_directory) {
    return false;
  }

  const std::error_code denial = platform::check_access(platform::Access::list, path);
  if (denial && denial != std::errc::no_such_file_or_directory) {
    inventory.errors.push_back("cannot read " + text_of(path) + ": " + denial.message());
  }
  return !denial;
}

}  // namespace

Inventory take_inventory(const fs::path& root, Contents contents) {
  Inventory inventory;
  walk(root, {}, [&](const Node& node) {
    if (node.level < Node::Level::entry) {
      const bool is_wanted = node.level == Node::Level::format || node.contents() == contents;
      return is_wanted && may_enter(root / node.path, inventory);
    }
    if (const auto status = platform::stat_file(root / node.path); status && status->is_regular) {
      (node.level == Node::Level::entry ? inventory.entries : inventory.temporary_files)
          .push_back({node.key, node.path, status->bytes, status->modified});
    }
    return false;
  });
  return inventory;
}

std::uint64_t total_bytes(const std::vector<StoredFile>& files) {
  std::uint64_t total = 0;
  for (const StoredFile& file : files) {
    total += file.bytes;
  }
  return total;
}

std::vector<TargetDirectory> target_directories_in(const fs::path& root) {
  std::vector<TargetDirectory> directories;
  walk(root, {}, [&](const Node& node) {
    if (node.level == Node::Level::compiler) {
      directories.push_back(node.key.target_directory);
    }
    return node.level < Node::Level::compiler && node.contents() == Contents::binaries;
  });
  return directories;
}

std::vector<std::string> listing_errors(const fs::path& root) {
  if (const std::error_code denial = platform::check_access(platform::Access::list, root / format_folder)) {
    return {"cannot read " + text_of(root / format_folder) + ": " + denial.message()};
  }

  Inventory inventory;
  walk(root, {}, [&](const Node& node) {
    if (node.level == Node::Level::target && node.contents() == Contents::binaries) {
      may_enter(root / node.path, inventory);
    }
    return node.level == Node::Level::format;
  });
  return inventory.errors;
}

bool for_each_key(const fs::path& root, const TargetDirectory& directory,
                  const std::function<bool(const Key&)>& visit) {
  bool goes_on = true;
  walk(root, {Node::Level::compiler, directory.path(), {directory, ""}}, [&](const Node& node) {
    goes_on = goes_on && (node.level != Node::Level::entry || visit(node.key));
    return goes_on;
  });
  return goes_on;
}

std::optional<std::string> why_partly_untrusted(const fs::path& root) {
  std::optional<std::string> reason;
  walk(root, {}, [&](const Node& node) {
    if (!reason && node.level != Node::Level::temporary_file) {
      reason = why_untrusted(root, node.path);
    }
    return !reason;
  });
  return reason;
}

}  // namespace kiln::cache
