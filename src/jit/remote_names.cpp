#include "jit/remote_names.hpp"

#include <algorithm>
#include <utility>

#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/text.hpp"
#include "remote/sodium.hpp"

namespace kiln::detail {
namespace {

constexpr int oldest_major = 12;
constexpr int newest_known_major = 13;

std::string name_of(const std::vector<std::string>& fields) {
  ByteWriter writer;
  writer.strings(fields);
  return remote::strong_digest(writer.bytes());
}

int major_of_compiler(const GpuTarget& gpu_target) {
  return gpu_target.compiler->files().version.major;
}

/// Returns the two newest major versions whose binaries will do, with the installed compiler's first. Without
/// a driver, they must load wherever that compiler's own would.
std::vector<int> majors_for(const GpuTarget& gpu_target) {
  const int own = gpu_target.compiler != nullptr ? major_of_compiler(gpu_target) : 0;
  const int without_driver = own != 0 ? own : newest_known_major;
  const int newest = gpu_target.driver ? gpu_target.driver->major : without_driver;
  if (newest <= oldest_major) {
    return {newest};
  }
  return own == newest - 1 ? std::vector{own, newest} : std::vector{newest, newest - 1};
}

std::string name_for_toolkit(const std::string& request, const GpuTarget& gpu_target) {
  compile::Compiler& compiler = *gpu_target.compiler;
  return name_of({"toolkit", request, gpu_target.target.name(), compiler.identity(),
                  compiler.toolkit_version(), compiler.linker_build()});
}

std::string name_for_any_build(const std::string& request, const GpuTarget& gpu_target, int major) {
  return name_of({"any", request, kind_of(gpu_target), std::to_string(major)});
}

std::string request_of_pack(std::vector<std::string> requests) {
  std::ranges::sort(requests);
  requests.insert(requests.begin(), "pack");
  return name_of(requests);
}

}  // namespace

/// PTX that was asked for by name must not take the place of the GPU's cubin.
std::string kind_of(const GpuTarget& gpu_target) {
  return gpu_target.gpu.text() +
         (gpu_target.is_exact && gpu_target.target.output == compile::Output::ptx ? " PTX" : "");
}

std::vector<std::string> names_to_fetch(const std::string& request, const GpuTarget& gpu_target) {
  std::vector<std::string> names;
  if (gpu_target.compiler != nullptr) {
    names.push_back(name_for_toolkit(request, gpu_target));
  }
  for (const int major : majors_for(gpu_target)) {
    names.push_back(name_for_any_build(request, gpu_target, major));
  }
  return names;
}

std::vector<std::string> names_to_push(const std::string& request, const GpuTarget& gpu_target) {
  return {name_for_toolkit(request, gpu_target),
          name_for_any_build(request, gpu_target, major_of_compiler(gpu_target))};
}

std::vector<std::string> pack_names_to_fetch(std::vector<std::string> requests, const GpuTarget& gpu_target) {
  const std::string request = request_of_pack(std::move(requests));
  std::vector<std::string> names;
  for (const int major : majors_for(gpu_target)) {
    names.push_back(name_for_any_build(request, gpu_target, major));
  }
  return names;
}

std::string pack_name_to_push(std::vector<std::string> requests, const GpuTarget& gpu_target) {
  return name_for_any_build(request_of_pack(std::move(requests)), gpu_target, major_of_compiler(gpu_target));
}

std::string marker_name() {
  return name_of({"marker"});
}

cache::Key key_of_fetched(const CompileInputs& inputs, const GpuTarget& gpu_target) {
  return {{std::string(cache::remote_folder), std::string(cache::objects_directory)},
          to_hex(digest(inputs.hash + kind_of(gpu_target)))};
}

}  // namespace kiln::detail
