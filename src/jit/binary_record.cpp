#include "jit/binary_record.hpp"

#include <cstdint>
#include <tuple>
#include <type_traits>

#include <kiln/version.hpp>

#include "compile/options/flags.hpp"
#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/text.hpp"
#include "remote/object.hpp"

namespace kiln::detail {
namespace {

/// This last option tells a linked binary's provenance from its first object's.
constexpr std::string_view link_mark = "--device-link";

/// Returns a struct's fields in the order in which they are stored.
template <class Struct, class Plain = std::remove_const_t<Struct>>
auto stored_fields(Struct& it) {
  if constexpr (std::is_same_v<Plain, Provenance>) {
    return std::tie(it.kiln_version, it.files, it.digests, it.options, it.instantiations);
  } else if constexpr (std::is_same_v<Plain, Binary>) {
    return std::tie(it.warnings, it.kernels, it.image);
  } else if constexpr (std::is_same_v<Plain, KernelInfo>) {
    return std::tie(it.name, it.symbol, it.max_threads, it.registers, it.shared_bytes, it.stack_bytes,
                    it.spill_store_bytes, it.spill_load_bytes, it.parameters);
  } else if constexpr (std::is_same_v<Plain, Parameter>) {
    return std::tie(it.kind, it.size, it.type);
  } else if constexpr (std::is_same_v<Plain, compile::ToolkitSnapshot>) {
    return std::tie(it.stamps, it.folders);
  } else {
    static_assert(std::is_same_v<Plain, compile::ToolkitFolder>);
    return std::tie(it.path, it.names, it.contents);
  }
}

template <class T>
void write_stored(ByteWriter& writer, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    writer.number(static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    writer.string(value);
  } else if constexpr (requires { value.size(); }) {
    writer.number(value.size());
    for (const auto& item : value) {
      write_stored(writer, item);
    }
  } else {
    std::apply([&](const auto&... fields) { (write_stored(writer, fields), ...); }, stored_fields(value));
  }
}

template <class T>
void read_stored(ByteReader& reader, T& value) {
  if constexpr (std::is_scalar_v<T>) {
    value = static_cast<T>(reader.number());
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = reader.string();
  } else if constexpr (requires { value.size(); }) {
    for (std::uint64_t left = reader.number(); left > 0 && !reader.failed(); --left) {
      read_stored(reader, value.emplace_back());
    }
  } else {
    std::apply([&](auto&... fields) { (read_stored(reader, fields), ...); }, stored_fields(value));
  }
}

}  // namespace

Provenance Provenance::of(const CompileInputs& inputs) {
  Provenance provenance{std::string(version()), {}, {}, inputs.options, inputs.instantiations};
  const std::vector<std::string> environment = compile::compiler_environment();
  provenance.options.insert(provenance.options.begin(), environment.begin(), environment.end());
  for (const CompileInputs& source : inputs.sources()) {
    for (const compile::SourceFile& file : source.tree().files) {
      provenance.files.push_back(file.short_name());
      provenance.digests.push_back(digest(source.tree().image.empty() ? *file.text : source.tree().image));
    }
  }
  if (!inputs.objects.empty()) {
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

std::string encode_record(const Provenance& provenance, const compile::Dependencies& dependencies,
                          const Binary& binary, const RemoteNote& note) {
  ByteWriter writer;
  const auto write = [&](const auto&... values) { (write_stored(writer, values), ...); };
  write(provenance, dependencies.toolkit_version, dependencies.linker, binary);
  if (!dependencies.system.empty()) {
    write(dependencies.system, dependencies.builtins, dependencies.preparation,
          dependencies.toolkit_snapshots, binary.templates);
  }
  if (!note.request.empty()) {
    write(note.request, note.compile_microseconds);
  }
  return writer.bytes();
}

std::optional<BinaryRecord> decode_record(std::string_view payload) {
  ByteReader reader(payload);
  const auto read = [&](auto&... values) { (read_stored(reader, values), ...); };
  BinaryRecord record;
  auto& [provenance, dependencies, binary, note] = record;
  read(provenance, dependencies.toolkit_version, dependencies.linker, binary);

  // The first format ends after the binary.
  dependencies.system = reader.finished() ? "" : reader.string();
  if (!dependencies.system.empty()) {
    read(dependencies.builtins, dependencies.preparation, dependencies.toolkit_snapshots, binary.templates);
  }
  if (!reader.finished()) {
    note = {std::string(reader.string()), reader.number()};
    if (note.request.empty()) {
      return std::nullopt;
    }
  }

  if (!reader.finished() || provenance.files.empty() ||
      provenance.files.size() != provenance.digests.size()) {
    return std::nullopt;
  }
  return record;
}

std::optional<BinaryRecord> decode_record(const cache::Key& key, std::string_view payload) {
  if (key.target_directory.target != cache::remote_folder) {
    return decode_record(payload);
  }
  const std::optional<remote::Object> object = remote::read_object(payload);
  return object ? decode_record(object->payload) : std::nullopt;
}

std::optional<BinaryRecord> read_record(const cache::Store& store, const cache::Key& key) {
  const auto payload = store.read(key);
  return payload ? decode_record(key, *payload) : std::nullopt;
}

}  // namespace kiln::detail
