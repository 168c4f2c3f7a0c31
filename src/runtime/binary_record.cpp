#include "runtime/binary_record.hpp"

#include <array>
#include <utility>

#include "core/bytes.hpp"

namespace kiln::detail {
namespace {

/// Change this whenever kiln's own options, or what it records of a kernel, change a job's result.
constexpr std::string_view recipe = "kiln compile 1";

constexpr std::array kernel_figures = {
    &KernelInfo::max_threads, &KernelInfo::registers,         &KernelInfo::shared_bytes,
    &KernelInfo::stack_bytes, &KernelInfo::spill_store_bytes, &KernelInfo::spill_load_bytes,
};

void write_strings(ByteWriter& writer, const std::vector<std::string>& strings) {
  writer.number(strings.size());
  for (const std::string& string : strings) {
    writer.string(string);
  }
}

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
  return cache::digest(writer.bytes());
}

cache::Key key_of(const compile::Job& job, std::string_view tree_digest, std::string compiler_identity) {
  ByteWriter writer;
  writer.string(recipe);
  writer.string(tree_digest);
  write_strings(writer, job.options);
  write_strings(writer, job.instantiations);
  return {job.target.name(), std::move(compiler_identity), to_hex(cache::digest(writer.bytes()))};
}

std::string encode_record(const Binary& binary, std::string_view toolkit) {
  ByteWriter writer;
  writer.string(toolkit);
  writer.string(binary.warnings);
  writer.number(binary.kernels.size());
  for (const KernelInfo& kernel : binary.kernels) {
    write_kernel(writer, kernel);
  }
  writer.string(binary.image);
  return writer.bytes();
}

std::optional<BinaryRecord> decode_record(std::string_view payload) {
  ByteReader reader(payload);
  BinaryRecord record;
  record.toolkit = reader.string();
  record.binary.warnings = reader.string();
  for (std::uint64_t left = reader.number(); left > 0 && !reader.failed(); --left) {
    record.binary.kernels.push_back(read_kernel(reader));
  }
  record.binary.image = reader.string();

  if (!reader.finished()) {
    return std::nullopt;
  }
  return record;
}

}  // namespace kiln::detail
