#include "compile/images.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "compile/output/cubin.hpp"
#include "compile/output/fatbin.hpp"
#include "compile/output/ptx.hpp"
#include "compile/source/binary_input.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

using cuda::LinkInput;

/// Returns the entries of a fatbin, or a cubin as the only entry of one.
std::vector<FatbinEntry> entries_of(std::string_view image, LinkInput kind, const std::string& origin) {
  if (const auto cubin = kind == LinkInput::cubin ? read_cubin_kind(image) : std::nullopt) {
    return {{true, cubin->capability, image}};
  }
  if (auto entries = kind == LinkInput::fatbin ? read_fatbin(image) : std::nullopt) {
    return std::move(*entries);
  }
  fail(ErrorCode::invalid_source, "{} is not a {}, or is cut short", origin,
       kind == LinkInput::cubin ? "cubin" : "fatbin");
}

/// Returns the entry that suits a target best: the newest cubin that runs there, or else the newest PTX.
FatbinEntry choose_entry(std::string_view image, LinkInput kind, const std::string& origin,
                         const Target& target) {
  std::vector<FatbinEntry> entries = entries_of(image, kind, origin);
  std::vector<std::string> offered;
  std::erase_if(entries, [&](const FatbinEntry& it) {
    const Target own{it.capability, FeatureSet::baseline, it.is_cubin ? Output::cubin : Output::ptx};
    offered.push_back(own.name());
    return !runs_on(own, target.capability);
  });
  if (entries.empty()) {
    fail(ErrorCode::unsupported_architecture, "{} has no code for {}. It has: {}", origin, target.name(),
         join(offered, ", "));
  }
  return std::ranges::max(entries, {},
                          [](const FatbinEntry& it) { return std::pair(it.is_cubin, it.capability); });
}

/// Returns the cubin for a target if that is fully linked already.
std::optional<std::string_view> find_linked_cubin(std::string_view image, const std::string& origin,
                                                  const Target& target) {
  const LinkInput kind = binary_input_named(origin).value_or(LinkInput::object);
  if (kind != LinkInput::cubin && kind != LinkInput::fatbin) {
    return std::nullopt;
  }
  const std::string_view bytes = choose_entry(image, kind, origin, target).bytes;
  const std::optional<CubinKind> cubin = read_cubin_kind(bytes);
  return cubin && !cubin->is_relocatable ? std::optional(bytes) : std::nullopt;
}

}  // namespace

std::optional<Binary> take_loadable_image(const Job& job) {
  const std::string& origin = job.tree.files.front().origin;
  const std::string& image = job.tree.image;
  if (job.target.output == Output::ptx && binary_input_named(origin) == LinkInput::ptx) {
    return Binary{image, job.name_kernels(read_ptx_kernels(image), {}, {}), {}};
  }
  if (job.target.output == Output::ptx) {
    fail(ErrorCode::unsupported_architecture, "cannot make PTX of {}, which is a binary", origin);
  }

  const auto cubin = find_linked_cubin(image, origin, job.target);
  return cubin ? std::optional(Binary{
                     std::string(*cubin), job.name_kernels(describe_cubin_kernels(*cubin), {}, {}), {}})
               : std::nullopt;
}

void require_linkable(const Object& image, const Target& target) {
  // The nvJitLink of CUDA 12.1 ends the process if it is given an object without a fatbin.
  constexpr std::string_view fatbin_magic = "\x50\xed\x55\xba";
  const std::optional<LinkInput> kind = binary_input_named(image.origin);
  if ((kind == LinkInput::object || kind == LinkInput::library) &&
      !contains(image.binary->image, fatbin_magic)) {
    fail(ErrorCode::invalid_source, "{} has no device code. Build it with nvcc and -rdc=true", image.origin);
  }

  if (find_linked_cubin(image.binary->image, image.origin, target)) {
    fail(ErrorCode::invalid_source,
         "{} cannot be linked, because it is not relocatable. Build it with -rdc=true", image.origin);
  }
}

}  // namespace kiln::compile
