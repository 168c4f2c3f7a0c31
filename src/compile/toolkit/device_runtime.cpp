#include "compile/toolkit/device_runtime.hpp"

#include "core/text.hpp"
#include "platform/files.hpp"

namespace kiln::compile {

std::optional<DeviceRuntime> read_device_runtime(IncludePath directories) {
  for (const char* const name :
       {"../lib/libcudadevrt.a", "../lib64/libcudadevrt.a", "../lib/x64/cudadevrt.lib"}) {
    for (const std::filesystem::path& directory : directories) {
      std::error_code error;
      if (std::string bytes = platform::read_file(directory / name, error); !error) {
        const ToolkitHeader library{name, read_toolkit_header(name, directories).digest};
        return DeviceRuntime{directory / name, std::move(bytes), {pack_headers({library})}};
      }
    }
  }
  return std::nullopt;
}

bool is_of_device_runtime(const ToolkitSnapshot& snapshot) {
  return snapshot.folders.size() == 1 && contains(snapshot.folders.front().names, "cudadevrt.");
}

bool misses_device_runtime(std::string_view log) {
  return contains(log, "reference to '__cuda") || contains(log, "reference to 'cuda");
}

bool is_kernel_of_device_runtime(std::string_view symbol) {
  return contains(symbol, "memcpy_3d_deviceI") || contains(symbol, "memset_3d_deviceI");
}

}  // namespace kiln::compile
