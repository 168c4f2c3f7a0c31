#include "compile/output/fatbin.hpp"

#include <cstdint>

#include "core/bytes.hpp"

namespace kiln::compile {
namespace {

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t bytes;
};

struct FatbinEntryHeader {
  std::uint16_t kind, version;
  std::uint32_t header_bytes;
  std::uint64_t bytes;
  std::uint32_t compressed_bytes, options, code_version, capability;
};

}  // namespace

std::optional<std::vector<FatbinEntry>> read_fatbin(std::string_view fatbin) {
  constexpr std::uint32_t magic = 0xba55ed50;
  constexpr std::uint16_t cubin_kind = 2;
  const auto header = read_struct<FatbinHeader>(fatbin, 0);
  if (!header || header->magic != magic || header->header_bytes > fatbin.size() ||
      header->bytes > fatbin.size() - header->header_bytes) {
    return std::nullopt;
  }

  std::vector<FatbinEntry> entries;
  for (std::string_view rest = fatbin.substr(header->header_bytes, header->bytes); !rest.empty();) {
    const auto entry = read_struct<FatbinEntryHeader>(rest, 0);
    if (!entry || entry->header_bytes < sizeof *entry || entry->header_bytes > rest.size() ||
        entry->bytes > rest.size() - entry->header_bytes) {
      return std::nullopt;
    }
    entries.push_back({entry->kind == cubin_kind,
                       cuda::Capability::decode(static_cast<int>(entry->capability & 0xffffU)),
                       rest.substr(entry->header_bytes, entry->bytes)});
    rest.remove_prefix(entry->header_bytes + entry->bytes);
  }
  return entries;
}

}  // namespace kiln::compile
