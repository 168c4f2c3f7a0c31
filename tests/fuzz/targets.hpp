// The readers of bytes that kiln did not just write, each with what must hold for any input. libFuzzer drives
// them through scripts/fuzz, and the seeded tests through mutations. Each aborts where a property fails.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/manifest.hpp>

#include "cache/entry.hpp"
#include "checkpoint/header.hpp"
#include "compile/output/compile_log.hpp"
#include "compile/output/cubin.hpp"
#include "compile/output/fatbin.hpp"
#include "compile/output/ptx.hpp"
#include "compile/output/type_aliases.hpp"
#include "compile/prepare/prepare.hpp"
#include "compile/source/tree_reader.hpp"
#include "compile/syntax/code.hpp"
#include "compile/syntax/declarations.hpp"
#include "compile/syntax/directives.hpp"
#include "compile/syntax/macros.hpp"
#include "compile/syntax/portability.hpp"
#include "compile/toolkit/header_scan.hpp"
#include "core/text.hpp"
#include "jit/binary_record.hpp"
#include "manifest/document.hpp"
#include "remote/answer.hpp"
#include "remote/object.hpp"

namespace kiln::fuzz {

inline void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

/// Requires that packing a snapshot's headers again loses none and changes none.
inline void require_repacks(const compile::ToolkitSnapshot& snapshot) {
  const auto is_same = [](const compile::ToolkitHeader& a, const compile::ToolkitHeader& b) {
    return a.name == b.name && a.digest == b.digest && a.is_probed == b.is_probed;
  };
  std::vector<compile::ToolkitHeader> headers = compile::unpack_headers(snapshot.folders);
  std::erase_if(headers, [](const compile::ToolkitHeader& it) { return it.name.find('\0') != npos; });
  require(
      std::ranges::is_permutation(headers, compile::unpack_headers(compile::pack_headers(headers)), is_same));
}

/// The bytes are tried as a whole entry, and as a payload whose checksum is right. Returns whether they were
/// one.
inline bool entry(std::string_view bytes) {
  const cache::Key key{{"sm_90a", "cuda-13.0-0123"}, "abcdef"};
  if (const auto payload = cache::decode_entry(key, bytes)) {
    require(cache::encode_entry(key, *payload) == bytes);
  }
  require(cache::decode_entry(key, cache::encode_entry(key, bytes)) == bytes);

  const auto record = detail::decode_record(bytes);
  if (record) {
    std::ranges::for_each(record->dependencies.toolkit_snapshots, require_repacks);
    require(!record->provenance.files.empty());
    require(record->provenance.files.size() == record->provenance.digests.size());
    require(detail::decode_record(encode_record(record->provenance, record->dependencies, record->binary)) ==
            record);
  }
  return record.has_value();
}

/// The bytes are tried as a cubin, as PTX and as a log. Returns whether they were a cubin. Whatever they are,
/// they hide no kernel, figure or error that follows them.
inline bool cubin(std::string_view bytes) {
  const auto kernels = compile::read_cubin_kernels(bytes);
  for (const std::string_view name : kernels.value_or(std::vector<std::string_view>())) {
    require(name.begin() >= bytes.begin() && name.end() < bytes.end() && *name.end() == '\0');
  }

  if (compile::read_cubin_kind(bytes)) {
    require(compile::describe_cubin_kernels(bytes).size() <= bytes.size());
  }

  const std::string text(bytes);
  std::vector<KernelInfo> from_ptx =
      compile::read_ptx_kernels(text + ";\n.entry k(.param .u32 n)\n.maxntid 8, 4\n{");
  require(!from_ptx.empty() && from_ptx.back().symbol == "k" && from_ptx.back().max_threads == 32);
  for (const KernelInfo& kernel : from_ptx) {
    require(kernel.max_threads >= 0 && kernel.max_threads <= 1 << 20);
  }

  from_ptx.erase(from_ptx.begin(), from_ptx.end() - 1);
  compile::add_resources(from_ptx, text + "\nFunction properties for k\nUsed 7 registers");
  require(from_ptx.front().registers == 7);

  const std::string warnings = compile::warnings_in(text + "\nptxas info: a report\nk.cu(7): error: a fault");
  require(!contains('\n' + warnings, "\nptxas info") && compile::first_error(warnings).has_value());
  return kernels.has_value();
}

/// The bytes are scanned for includes and kernels. Returns whether they had an include.
inline bool scanner(std::string_view bytes) {
  const compile::Code code{std::string(bytes), true};
  require(code.edited({}) == bytes);

  // Each site lies after the last, and replacing them all moves no line.
  std::vector<compile::Edit> edits;
  for (const compile::IncludeSite& site : compile::find_includes(code.text())) {
    require(edits.empty() || code.offset_of(site.whole) >= edits.back().end);
    require(site.whole.starts_with(site.keyword) && contains(site.whole, site.operand));
    edits.push_back(code.replace(site.whole, "x"));
    require(code.original_offset(edits.back().end) <= bytes.size());
  }
  require(std::ranges::count(code.edited(edits), '\n') == std::ranges::count(bytes, '\n'));

  // An include before the text adds one site, and one within a comment adds none.
  const compile::Code longer("#include <a>\n/*\n#include <b>\n*/\n" + std::string(bytes), true);
  require(compile::find_includes(longer.text()).size() == edits.size() + 1);

  // Splitting a line changes nothing, except within a raw string, a trigraph or another such split.
  if (const std::size_t middle = bytes.size() / 2; bytes.find_first_of("R?\\") == npos) {
    require(compile::Code(std::string(bytes).insert(middle, "\\\n")).text() == code.text());
  }

  for (const compile::KernelDeclaration& kernel : compile::find_kernel_declarations(code.text())) {
    require(find_word(code.text(), kernel.name) != npos);
  }
  if (const auto dependence = compile::find_system_dependence(bytes)) {
    require(dependence == "a bit-field" || contains(compile::Code(std::string(bytes)).text(), *dependence));
  }
  return !edits.empty();
}

/// The first line is the operand of an `#include`, and each other line follows a `#define`. Returns whether
/// the operand can name a header.
inline bool macros(std::string_view bytes) {
  const std::vector<std::string_view> lines = split(bytes, "\n");
  if (lines.size() < 2) {
    return false;
  }
  const std::string_view operand = lines.front();

  compile::Macros known;
  for (std::size_t i = 1; i + 1 < lines.size(); ++i) {
    known.define(lines[i]);
  }
  const compile::Expansions before = known.expand(operand);
  known.define(lines.back());
  const compile::Expansions after = known.expand(operand);
  require(!known.define(lines.back()));

  // A definition takes no name away, and adds none unless its macro was looked up.
  if (before.is_complete && after.is_complete) {
    const bool was_read = before.macros_read.contains(std::string(compile::leading_word(lines.back())));
    require(was_read ? std::ranges::includes(after.names, before.names) : after.names == before.names);
  }

  // Another name for the operand means the same, unless `#` makes a macro's body differ from an operand.
  if (after.is_complete && !contains(operand, "#") && !contains(bytes, "alias")) {
    known.define("alias " + std::string(operand));
    const compile::Expansions aliased = known.expand("alias");
    require(!aliased.is_complete || aliased.names == after.names);
  }
  return !after.names.empty();
}

/// Without slashes, no include can name a file of this machine.
inline std::string without_slashes(std::string_view bytes) {
  std::string text(bytes);
  std::erase(text, '/');
  std::ranges::replace(text, '\\', ' ');
  return text;
}

/// The bytes are a source, and a header that it may include. Returns whether they were text. No include is
/// left for NVRTC to look for on its own, except among the toolkit's headers.
inline bool source(std::string_view bytes) {
  const std::string text = without_slashes(bytes);
  try {
    const compile::SourceTree tree =
        compile::read_source_tree(Source::text(text), {.headers = {{"a", text}}});
    for (const auto& [kernel, aliases] : compile::find_type_aliases(tree, {})) {
      for (const auto& [name, type] : aliases) {
        require(contains(text, name));
      }
    }

    const compile::Code linked(*tree.files.front().text);
    for (const compile::IncludeSite& site : compile::find_includes(linked.text())) {
      require(site.is_query || !site.operand.starts_with('"') ||
              site.operand.substr(1).starts_with(compile::tree_root));
    }

    // Without a toolkit, only headers whose absence matters are recorded, and they are still absent.
    compile::ToolkitSnapshot snapshot = compile::snapshot_toolkit(tree, {}, {});
    require(
        std::ranges::all_of(compile::unpack_headers(snapshot.folders), &compile::ToolkitHeader::is_probed));
    require(!compile::find_changed_header(snapshot, {}, compile::MissingHeader::is_change));
    return true;
  } catch (const Error& error) {
    require(error.code() == ErrorCode::invalid_source);
    return false;
  }
}

/// The bytes are a source, and a header that it may include. Returns whether they were within the limits.
/// Hiding host code moves no line, and gives the same text each time.
inline bool preparation(std::string_view bytes) {
  const std::string text = without_slashes(bytes);
  try {
    const compile::SourceTree tree =
        compile::read_source_tree(Source::text(text), {.headers = {{"a", text}}});
    const auto prepare = [&] {
      return compile::prepare_source(tree, {}, {"k<int>"}, {{9, 0}}, {13, 0},
                                     [] { return compile::IncludePath(); });
    };
    const std::string prepared = *prepare().tree.files.front().text;
    require(std::ranges::count(prepared, '\n') == std::ranges::count(*tree.files.front().text, '\n'));
    require(*prepare().tree.files.front().text == prepared);
    return true;
  } catch (const Error& error) {
    require(error.code() == ErrorCode::invalid_source);
    return false;
  }
}

/// The bytes are whatever a remote cache may send or be given: a pack, an object, an error, keys or
/// credentials. Returns whether they were a pack of objects. No key signed them, so none passes.
inline bool remote(std::string_view bytes) {
  const remote::Keyring keyring({});
  std::vector<std::string_view> objects = remote::unpack(bytes, bytes.size());
  const bool is_pack = !objects.empty() && std::ranges::all_of(objects, [](auto it) {
    return remote::read_object(it).has_value();
  });
  objects.push_back(bytes);
  for (const std::string_view object : objects) {
    require(object.data() >= bytes.data() && object.size() <= bytes.size());
    const auto reason =
        remote::why_rejected(object, remote::read_object(object).value_or(remote::Object()).request, keyring);
    require(reason && *reason == printable_line(*reason));
  }

  const std::string problem = remote::judge_error(403, bytes, false, {}).problem;
  require(problem == printable_line(problem));
  require(!contains(remote::find_profile(bytes, "default").value_or(remote::Credentials()).token, "\n"));
  try {
    require(std::ranges::all_of(remote::parse_public_keys(bytes),
                                [](const auto& key) { return key.bytes.size() == 32; }));
  } catch (const Error& error) {
    require(error.code() == ErrorCode::invalid_argument);
  }
  return is_pack;
}

/// Returns whether the bytes were a fatbin. Each of its entries lies within them.
inline bool fatbin(std::string_view bytes) {
  const auto entries = compile::read_fatbin(bytes);
  for (const compile::FatbinEntry& entry : entries.value_or(std::vector<compile::FatbinEntry>())) {
    require(entry.bytes.begin() >= bytes.begin() && entry.bytes.end() <= bytes.end());
  }
  return entries.has_value();
}

/// What is read can be written, and reads back the same. The only error is that of a bad manifest.
inline bool manifest(std::string_view bytes) {
  std::string written;
  try {
    written = write_document(manifest::read_document(bytes, "fuzz"));
    Manifest::text(bytes);
  } catch (const Error& error) {
    require(error.code() == ErrorCode::invalid_manifest);
  }

  require(written.empty() || write_document(manifest::read_document(written, "written")) == written);
  return !written.empty();
}

/// The bytes are tried as an index of shards and as the header of a safetensors file. Returns whether they
/// were a header, which must then read back the same when it is written.
inline bool safetensors(std::string_view bytes) {
  const auto refuses = [](const auto& read) {
    try {
      read();
      return false;
    } catch (const Error& error) {
      require(error.code() == ErrorCode::invalid_checkpoint);
      return true;
    }
  };
  refuses([&] {
    for (const auto& [file, tensors] : checkpoint::parse_index(bytes, "fuzz")) {
      require(!contains(file, "/") && !tensors.empty());
    }
  });

  std::string written;
  if (refuses([&] { written = format_header(checkpoint::parse_header(bytes, "fuzz")); })) {
    return false;
  }
  require(format_header(checkpoint::parse_header(written, "written")) == written);
  return true;
}

}  // namespace kiln::fuzz
