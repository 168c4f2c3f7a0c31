// A manifest file that many processes add to, with no lock.
//
// An addition first becomes a journal: a small manifest beside the file, which never changes. From then on it
// is safe, because readers take the journals too. Its writer then folds all journals into the file, and
// removes them. Before it reads anything for that, it creates its draft of the new file and deletes everyone
// else's. Of two writers that overlap, at least one so finds its draft gone and tries again, and a file is
// never replaced by one that was made without reading it.
#pragma once

#include <filesystem>
#include <vector>

#include "manifest/document.hpp"

namespace kiln::manifest {

/// The file that `path` stands for, past any links. Its entries' paths start from that file's directory.
std::filesystem::path real_file(const std::filesystem::path& path);

struct Part {
  std::filesystem::path file;
  Document document;
};

/// What `read_parts` makes of a manifest that is absent or empty, and has no journal.
enum class IfAbsent { fail, nothing };

std::vector<Part> read_journals(const std::filesystem::path& file);

/// The journals, and then the manifest itself.
std::vector<Part> read_parts(const std::filesystem::path& file, IfAbsent if_absent);

/// All their entries and comments.
Document merged(std::vector<Part> parts);

/// If it throws after writing the journal, the addition is kept all the same.
void add_to_file(const std::filesystem::path& file, const Document& addition);

}  // namespace kiln::manifest
