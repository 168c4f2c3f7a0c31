#include "runtime/binary_record.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <kiln/version.hpp>

#include "cache/entry.hpp"
#include "compile/flags.hpp"
#include "core/text.hpp"

namespace kiln::detail {
namespace {

/// Change this whenever kiln's own options, the names that it declares implicitly, or what it records of a
/// kernel, change a job's result.
constexpr std::string_view recipe = "kiln compile 2";

constexpr std::array kernel_figures = {
    &KernelInfo::max_threads, &KernelInfo::registers,         &KernelInfo::shared_bytes,
    &KernelInfo::stack_bytes, &KernelInfo::spill_store_bytes, &KernelInfo::spill_load_bytes,
};

constexpr std::array provenance_lists = {&Provenance::files, &Provenance::digests, &Provenance::options,
                                         &Provenance::instantiations};

/// Tells a linked binary's provenance from its first object's.
constexpr std::string_view link_mark = "--device-link";

void write_kernel(ByteWriter& writer, const KernelInfo& kernel) {
  writer.string(kernel.name);
  writer.string(kernel.symbol);
  for (const auto figure : kernel_figures) {
    writer.number(static_cast<std::uint64_t>(kernel.*figure));
  }

  writer.number(kernel.parameters.size());
  for (const Parameter& parameter : kernel.parameters) {
    writer.number(static_cast<std::uint64_t>(parameter.kind));
    writer.number(parameter.size);
    writer.string(parameter.type);
  }
}

KernelInfo read_kernel(ByteReader& reader) {
  KernelInfo kernel;
  kernel.name = reader.string();
  kernel.symbol = reader.string();
  for (const auto figure : kernel_figures) {
    kernel.*figure = static_cast<int>(reader.number());
  }

  for (std::uint64_t left = reader.number(); left > 0 && !reader.failed(); --left) {
    Parameter& parameter = kernel.parameters.emplace_back();
    parameter.kind = static_cast<ParameterKind>(reader.number());
    parameter.size = reader.number();
    parameter.type = reader.string();
  }
  return kernel;
}

}  // namespace

std::string digest_of(const compile::SourceTree& tree) {
  ByteWriter writer;
  for (const compile::SourceFile& file : tree.files) {
    writer.string(file.name);
    writer.string(cache::digest(file.text));
  }
  for (const auto& [name, text] : tree.relays) {
    writer.string(name);
    writer.string(text);
  }
  return cache::digest(writer.bytes());
}

Blueprint::Blueprint(const compile::SourceTree& source_tree, std::string_view tree_digest,
                     const std::vector<std::string>& user_options, std::vector<std::string> names)
    : tree(source_tree), options(user_options), instantiations(std::move(names)) {
  ByteWriter writer;
  writer.string(recipe);
  writer.string(tree_digest);
  writer.strings(options);
  writer.strings(instantiations);
  hash = to_hex(cache::digest(writer.bytes()));
}

Blueprint::Blueprint(std::vector<Blueprint> parts)
    : tree(parts.front().tree),
      options(parts.front().options),
      instantiations(parts.front().instantiations),
      objects(std::move(parts)) {
  ByteWriter writer;
  writer.string("link");
  for (const Blueprint& object : objects) {
    writer.string(object.hash);
  }
  hash = to_hex(cache::digest(writer.bytes()));
}

ToolkitParts ToolkitParts::of(const Blueprint& blueprint, compile::Compiler& compiler) {
  const bool needs_headers =
      std::ranges::any_of(blueprint.sources(), [](const Blueprint& it) { return it.tree.needs_toolkit; });
  return {needs_headers ? compiler.headers_version() : "",
          blueprint.objects.empty() ? "" : compiler.linker_build()};
}

bool ToolkitParts::supersede(const ToolkitParts& stored) const {
  return (!headers.empty() && headers != stored.headers) || (!linker.empty() && linker != stored.linker);
}

Provenance Provenance::of(const Blueprint& blueprint) {
  Provenance provenance{std::string(version()), {}, {}, blueprint.options, blueprint.instantiations};
  for (const Blueprint& source : blueprint.sources()) {
    for (const compile::SourceFile& file : source.tree.files) {
      provenance.files.push_back(file.short_name());
      provenance.digests.push_back(cache::digest(file.text));
    }
  }
  if (!blueprint.objects.empty()) {
    provenance.options.emplace_back(link_mark);
  }
  return provenance;
}

bool Provenance::is_object() const {
  return compile::makes_object(options) && options.back() != link_mark;
}

std::string Provenance::name() const {
  return files.front() + (instantiations.empty() ? "" : " (" + join(instantiations, ", ") + ")") +
         (is_object() ? ", to be linked" : "");
}

void write_binary(ByteWriter& writer, const Binary& binary) {
  writer.string(binary.warnings);
  writer.number(binary.kernels.size());
  for (const KernelInfo& kernel : binary.kernels) {
    write_kernel(writer, kernel);
  }
  writer.string(binary.image);
}

Binary read_binary(ByteReader& reader) {
  Binary binary;
  binary.warnings = reader.string();
  for (std::uint64_t left = reader.number(); left > 0 && !reader.failed(); --left) {
    binary.kernels.push_back(read_kernel(reader));
  }
  binary.image = reader.string();
  return binary;
}

std::string encode_record(const Provenance& provenance, const ToolkitParts& toolkit, const Binary& binary) {
  ByteWriter writer;
  writer.string(provenance.kiln_version);
  for (const auto list : provenance_lists) {
    writer.strings(provenance.*list);
  }
  writer.string(toolkit.headers);
  writer.string(toolkit.linker);
  write_binary(writer, binary);
  return writer.bytes();
}

std::optional<BinaryRecord> decode_record(std::string_view payload) {
  ByteReader reader(payload);
  BinaryRecord record;
  Provenance& provenance = record.provenance;
  provenance.kiln_version = reader.string();
  for (const auto list : provenance_lists) {
    provenance.*list = reader.strings();
  }
  record.toolkit.headers = reader.string();
  record.toolkit.linker = reader.string();
  record.binary = read_binary(reader);

  if (!reader.finished() || provenance.files.empty() ||
      provenance.files.size() != provenance.digests.size()) {
    return std::nullopt;
  }
  return record;
}

std::optional<BinaryRecord> read_record(const std::filesystem::path& root, const cache::Key& key) {
  const auto payload = cache::read_entry(root, key);
  return payload ? decode_record(*payload) : std::nullopt;
}

}  // namespace kiln::detail
