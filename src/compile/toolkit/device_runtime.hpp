// The library that a kernel needs to launch another, or to call the CUDA runtime.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "compile/toolkit/snapshot.hpp"

namespace kiln::compile {

struct DeviceRuntime {
  std::filesystem::path path;
  std::string bytes;
  ToolkitSnapshot snapshot;  ///< lets a cache hit check the library as it checks a header
};

/// Reads the library that lies beside the toolkit's include `directories`, if it is there.
std::optional<DeviceRuntime> read_device_runtime(IncludePath directories);

/// Says whether a snapshot is that of a `DeviceRuntime`.
bool is_of_device_runtime(const ToolkitSnapshot& snapshot);

/// Says whether a linker's log misses a function of the device runtime.
bool misses_device_runtime(std::string_view log);

/// Says whether a kernel's symbol is that of one of the device runtime's own.
bool is_kernel_of_device_runtime(std::string_view symbol);

}  // namespace kiln::compile
