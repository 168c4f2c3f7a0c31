#include "cuda/nvjitlink.hpp"

#include <algorithm>
#include <memory>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/library.hpp"
#include "platform/exit.hpp"

namespace kiln::cuda {
namespace {

constexpr int link_success = 0;

}  // namespace

NvJitLink::NvJitLink(const std::filesystem::path& file, Version nvrtc) {
  const Library library(Library::Kind::compiler, file,
                        formatted("is older than NVRTC {}, whose output it would link", nvrtc.text()),
                        formatted("Install the nvJitLink of CUDA {}", nvrtc.text()));

  // Each function has a name for every release up to the library's own.
  const auto resolve = [&](auto& function, const std::string& name) {
    library.resolve(function, formatted("__nvJitLink{}_{}_{}", name, nvrtc.major, nvrtc.minor));
  };
  const auto resolve_getter = [&](Getter& getter, const std::string& name) {
    resolve(getter.size, name + "Size");
    resolve(getter.bytes, name);
  };

  resolve(create_, "Create");
  resolve(destroy_, "Destroy");
  resolve(add_data_, "AddData");
  resolve(complete_, "Complete");
  resolve_getter(cubin_, "GetLinkedCubin");
  resolve_getter(ptx_, "GetLinkedPtx");
  resolve_getter(errors_, "GetErrorLog");
  resolve_getter(notes_, "GetInfoLog");
  has_cache_ = nvrtc.major > 12 || library.has("__nvJitLinkCreate_12_6");
}

LinkOutput NvJitLink::link(const LinkRequest& request) const {
  std::vector<const char*> options = c_strings(request.options);
  if (has_cache_) {
    options.push_back("-no-cache");  // The linker's own cache would initialise the driver.
  }

  const platform::ExitDelay delay;

  // Older releases crash if a handle that they failed to create is destroyed.
  Handle handle = nullptr;
  int result = create_(&handle, static_cast<std::uint32_t>(options.size()), options.data());
  if (result != link_success) {
    return {false,
            formatted("nvJitLink refuses the options {} with error {}", join(request.options, " "), result),
            {}};
  }
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&handle, destroy_);

  const auto has = [&](std::string_view option) { return std::ranges::count(request.options, option) > 0; };
  for (const LinkRequest::Object& object : request.objects) {
    if (result == link_success) {
      result = add_data_(handle, static_cast<int>(object.kind), object.bytes.data(), object.bytes.size(),
                         object.name.c_str());
    }
  }
  if (result == link_success) {
    platform::run_abandonable([&] { result = complete_(handle); });
  }

  if (result != link_success) {
    const std::string log = without_terminator(errors_.read(handle));
    return {false, log.empty() ? formatted("nvJitLink failed with error {}", result) : log, {}};
  }
  return {true, without_terminator(notes_.read(handle)),
          has("-ptx") ? without_terminator(ptx_.read(handle)) : cubin_.read(handle)};
}

std::string NvJitLink::Getter::read(Handle handle) const {
  return read_output(handle, size, bytes, [](int result) {
    if (result != link_success) {
      fail(ErrorCode::no_compiler, "nvJitLink did not give its output");
    }
  });
}

}  // namespace kiln::cuda
