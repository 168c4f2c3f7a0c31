#include "compile/output/cubin.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>

#include "core/bytes.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

// These are the records of ELF64, since Windows has no <elf.h>.
struct CubinHeader {
  std::array<char, 16> identity;
  std::uint16_t type, machine;
  std::uint32_t version;
  std::uint64_t entry, segments, sections;
  std::uint32_t flags;
  std::uint16_t header_bytes, segment_bytes, segment_count, section_bytes, section_count, section_names;
};

struct CubinSection {
  std::uint32_t name, type;
  std::uint64_t flags, address, offset, size;
  std::uint32_t link, info;
  std::uint64_t alignment, entry_bytes;
};

struct CubinSymbolRecord {
  std::uint32_t name;
  std::uint8_t info, other;
  std::uint16_t section;
  std::uint64_t value, size;
};

struct CubinAttribute {
  std::uint8_t format, kind;
  std::uint16_t size;
};

constexpr std::uint32_t without_contents = 8;

/// This is the type of the sections .nv.info. NVIDIA's later types may have no contents.
constexpr std::uint32_t attributes_section = 0x70000000;

std::optional<std::string_view> bytes_at(std::string_view cubin, std::uint64_t offset, std::uint64_t size) {
  const bool fits = offset <= cubin.size() && size <= cubin.size() - offset;
  return fits ? std::optional(cubin.substr(offset, size)) : std::nullopt;
}

std::optional<std::vector<CubinSymbol>> read_symbol_table(std::string_view table, std::string_view names) {
  constexpr int object = 1;
  constexpr int function = 2;
  constexpr int linkable_object = 13;
  constexpr int global_binding = 1;
  constexpr unsigned kernel_mark = 0x10;

  std::vector<CubinSymbol> symbols;
  for (std::size_t index = 0; const auto record = read_struct<CubinSymbolRecord>(table, 0); ++index) {
    table.remove_prefix(sizeof *record);
    const int type = record->info % 16;
    const bool is_variable = type == object || type == linkable_object;
    if (record->section == 0 || (type != function && !is_variable)) {
      continue;
    }

    const std::size_t end = names.find('\0', record->name);
    if (end == npos) {
      return std::nullopt;
    }
    symbols.push_back({names.substr(record->name, end - record->name),
                       type == function && (record->other & kernel_mark) != 0, is_variable,
                       record->info / 16 == global_binding, index, record->section});
  }
  return symbols;
}

struct Section {
  CubinSection header;
  std::string_view bytes;
};

/// Returns a cubin's sections, or nothing if the bytes are no cubin or a section lies outside them.
std::optional<std::vector<Section>> read_sections(std::string_view cubin) {
  constexpr std::uint16_t cuda_machine = 190;
  constexpr std::uint64_t segment_bytes = 56;

  const auto header = read_struct<CubinHeader>(cubin, 0);
  if (!header || !cubin.starts_with("\177ELF\2\1") || header->machine != cuda_machine ||
      !bytes_at(cubin, header->segments, header->segment_count * segment_bytes)) {
    return std::nullopt;
  }

  std::vector<Section> sections;
  for (std::size_t i = 0; i < header->section_count; ++i) {
    const auto section = read_struct<CubinSection>(cubin, header->sections + i * sizeof(CubinSection));
    if (!section) {
      return std::nullopt;
    }
    const bool is_empty = section->type == without_contents || section->type > attributes_section;
    const auto bytes = is_empty ? std::string_view() : bytes_at(cubin, section->offset, section->size);
    if (!bytes) {
      return std::nullopt;
    }
    sections.push_back({*section, *bytes});
  }
  return sections;
}

/// Calls `visit` with the kind and the payload of each attribute in a section, if it has a payload.
template <class Visit>
void for_each_attribute(std::string_view bytes, Visit visit) {
  constexpr std::uint8_t with_payload = 4;
  while (const auto record = read_struct<CubinAttribute>(bytes, 0)) {
    const std::string_view payload =
        bytes.substr(sizeof *record, record->format == with_payload ? record->size : 0);
    visit(record->kind, payload);
    bytes.remove_prefix(sizeof *record + payload.size());
  }
}

void read_own_attribute(KernelInfo& kernel, std::uint8_t kind, std::string_view payload) {
  constexpr std::uint8_t parameter = 0x17;
  constexpr std::uint8_t large_parameter = 0x45;
  constexpr std::uint8_t most_threads = 0x05;
  constexpr std::uint8_t required_threads = 0x10;

  const auto words = read_struct<std::array<std::uint32_t, 3>>(payload, 0);
  if (words && (kind == parameter || kind == large_parameter)) {
    const std::size_t index = (*words)[1] & 0xffffU;
    kernel.parameters.resize(std::max(kernel.parameters.size(), index + 1));
    kernel.parameters[index] = {ParameterKind::unknown,
                                kind == parameter ? (*words)[2] >> 18U : (*words)[2] & 0xffffU, "a value"};
  } else if (words && (kind == most_threads || kind == required_threads)) {
    constexpr std::uint32_t bound = 1024;
    kernel.max_threads = static_cast<int>(std::min((*words)[0], bound) * std::min((*words)[1], bound) *
                                          std::min((*words)[2], bound));
  }
}

}  // namespace

std::optional<std::vector<CubinSymbol>> read_cubin_symbols(std::string_view cubin) {
  constexpr std::uint32_t symbol_table = 2;
  const std::vector<Section> sections = read_sections(cubin).value_or(std::vector<Section>());
  const auto table =
      std::ranges::find(sections, symbol_table, [](const Section& it) { return it.header.type; });
  return table != sections.end() && table->header.link < sections.size()
             ? read_symbol_table(table->bytes, sections[table->header.link].bytes)
             : std::nullopt;
}

std::optional<CubinKind> read_cubin_kind(std::string_view cubin) {
  constexpr std::uint16_t relocatable_type = 1;
  constexpr std::size_t abi_at = 8;
  constexpr int first_abi_with_moved_capability = 8;

  const auto header = read_struct<CubinHeader>(cubin, 0);
  if (!header || !read_cubin_symbols(cubin)) {
    return std::nullopt;
  }
  const std::uint32_t flags =
      header->flags >> (header->identity[abi_at] >= first_abi_with_moved_capability ? 8U : 0U);
  return CubinKind{cuda::Capability::decode(static_cast<int>(flags & 0xffU)),
                   header->type == relocatable_type};
}

std::vector<KernelInfo> describe_cubin_kernels(std::string_view cubin) {
  constexpr std::uint8_t register_count = 0x2f;
  constexpr std::uint8_t stack_size = 0x12;

  // From sm_90 on, the section for a kernel's shared memory includes what the system reserves.
  const std::uint64_t reserved_bytes =
      read_cubin_kind(cubin).value_or(CubinKind()).capability.major >= 9 ? 1024 : 0;

  // A kernel's own sections name the section of its code, and the common one names its symbol.
  std::vector<KernelInfo> kernels;
  std::map<std::size_t, std::size_t> by_section;
  std::map<std::size_t, std::size_t> by_symbol;
  for (const CubinSymbol& symbol : read_cubin_symbols(cubin).value_or(std::vector<CubinSymbol>())) {
    if (symbol.is_kernel) {
      by_section[symbol.section] = by_symbol[symbol.index] = kernels.size();
      kernels.push_back({{}, std::string(symbol.name), {}});
    }
  }

  for (const Section& section : read_sections(cubin).value_or(std::vector<Section>())) {
    const auto owner = by_section.find(section.header.info);
    if (owner != by_section.end() && section.header.type == without_contents) {
      const std::uint64_t bytes = std::min<std::uint64_t>(section.header.size, 1U << 20U);
      kernels[owner->second].shared_bytes =
          static_cast<int>(bytes - (bytes >= reserved_bytes ? reserved_bytes : 0));
    }
    for_each_attribute(section.header.type == attributes_section ? section.bytes : "",
                       [&](std::uint8_t kind, std::string_view payload) {
                         const auto figure = read_struct<std::array<std::uint32_t, 2>>(payload, 0);
                         if (owner != by_section.end()) {
                           read_own_attribute(kernels[owner->second], kind, payload);
                         } else if (figure && by_symbol.contains(figure->front()) &&
                                    (kind == register_count || kind == stack_size)) {
                           KernelInfo& kernel = kernels[by_symbol[figure->front()]];
                           (kind == register_count ? kernel.registers : kernel.stack_bytes) =
                               static_cast<int>(figure->back() & 0xffffffU);
                         }
                       });
  }
  return kernels;
}

std::optional<std::vector<std::string_view>> read_cubin_kernels(std::string_view cubin) {
  const auto symbols = read_cubin_symbols(cubin);
  if (!symbols) {
    return std::nullopt;
  }

  std::vector<std::string_view> kernels;
  for (const CubinSymbol& symbol : *symbols) {
    if (symbol.is_kernel) {
      kernels.push_back(symbol.name);
    }
  }
  return kernels;
}

}  // namespace kiln::compile
