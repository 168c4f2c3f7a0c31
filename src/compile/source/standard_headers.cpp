#include "compile/source/standard_headers.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "core/lazy.hpp"
#include "core/text.hpp"
#include "platform/system.hpp"
#include "standard_files.hpp"

namespace kiln::compile {
namespace {

struct Substitute {
  std::string_view file;
  std::string_view headers;
};

/// Each file of standard/ stands in for these headers. libcu++ has some of them too, but takes longer to
/// compile and needs a toolkit.
constexpr auto substitutes = std::to_array<Substitute>({
    {"algorithm.cuh", "algorithm"},
    {"array.cuh", "array"},
    {"atomic.cuh", "atomic"},
    {"bitset.cuh", "bitset"},
    {"cassert.cuh", "cassert assert.h"},
    {"cerrno.cuh", "cerrno errno.h"},
    {"cfloat.cuh", "cfloat float.h"},
    {"chrono.cuh", "chrono"},
    {"climits.cuh", "climits limits.h"},
    {"cmath.cuh", "cmath math.h"},
    {"complex.cuh", "complex"},
    {"cstddef.cuh", "cstddef"},
    {"cstdint.cuh", "cstdint stdint.h cinttypes inttypes.h"},
    {"cstdio.cuh", "cstdio stdio.h"},
    {"cstdlib.cuh", "cstdlib stdlib.h sys/types.h ctime time.h endian.h"},
    {"cstring.cuh", "cstring string.h memory.h"},
    {"cub.cuh", "cub/cub.cuh"},
    {"cuda.cuh", "cuda.h"},
    {"cuda_cstdint.cuh", "cuda/std/cstdint"},
    {"new.cuh", "new"},
    {"param.cuh", "sys/param.h"},
    {"stddef.cuh", "stddef.h"},
    {"tuple.cuh", "tuple"},
});

constexpr std::string_view from_libcudacxx =
    "barrier bit concepts expected functional iterator latch limits mdspan numbers numeric "
    "optional ratio semaphore span type_traits utility variant";

/// These headers are empty, because NVRTC has built in all of them that device code can use.
constexpr std::string_view built_in =
    "cstdarg cstdbool cuda_device_runtime_api.h cuda_runtime.h cuda_runtime_api.h device_functions.h "
    "device_launch_parameters.h initializer_list math_functions.h stdalign.h stdarg.h stdbool.h";

/// These are the rest of the C and C++ libraries. Like all headers for the host they are empty, since all
/// that uses them is hidden.
constexpr std::string_view of_the_host_library =
    "any cctype cfenv charconv ciso646 clocale codecvt compare complex.h condition_variable csetjmp csignal "
    "ctype.h cwchar cwctype deque exception execution fenv.h filesystem format forward_list fstream future "
    "iomanip ios iosfwd iostream iso646.h istream list locale locale.h map memory memory_resource mutex "
    "ostream queue random ranges regex set setjmp.h shared_mutex signal.h source_location sstream stack "
    "stdexcept stop_token streambuf string string_view system_error thread typeindex typeinfo unordered_map "
    "unordered_set valarray vector version wchar.h wctype.h fcntl.h malloc.h omp.h";

/// These headers are for the host, and so are empty.
struct HostPackage {
  std::string_view file;
  bool is_installed;         ///< nvcc would find its headers without an include directory
  std::string_view headers;  ///< a name that does not end in an extension stands for all that start with it
  std::string_view macros;   ///< those that a source may test start with these
};

constexpr auto host_packages = std::to_array<HostPackage>({
    {"linux", !platform::is_windows,
     "alloca.h byteswap.h cpuid.h cxxabi.h dirent.h dlfcn.h err.h execinfo.h fnmatch.h getopt.h glob.h grp.h "
     "libgen.h netdb.h poll.h pthread.h pwd.h regex.h sched.h semaphore.h spawn.h strings.h sysexits.h "
     "syslog.h termios.h unistd.h arpa/ bits/ linux/ net/ netinet/ sys/",
     "_POSIX_ _SC_ _XOPEN_ CPU_SETSIZE LINUX_VERSION_ MAP_ANON MAP_HUGE O_CLOEXEC O_DIRECT PAGE_MASK "
     "PAGE_SHIFT PAGE_SIZE PROT_ PTHREAD_ RTLD_ STDERR_FILENO STDIN_FILENO STDOUT_FILENO"},
    {"windows", platform::is_windows,
     "Windows.h conio.h direct.h intrin.h io.h process.h windows.h winsock2.h",
     "_WIN32_WINNT WINVER MAX_PATH"},
    {"toolkit", true,
     "cudaEGL.h cudaGL.h cudaProfiler.h cuda_egl_interop.h cuda_gl_interop.h cuda_occupancy.h "
     "cuda_profiler_api.h cufile.h cupti.h nvJitLink.h nvToolsExt nvjpeg.h nvml.h nvrtc.h npp nvtx3/ "
     "cub/device/ cub/util_allocator.cuh",
     "CUPTI_ NPP_ NVJPEG_ NVML_ NVTX_VERSION"},
    {"pytorch", false, "ATen/ c10/ torch/",
     "AT_ C10_ CUDA_ALWAYS_ASSERT CUDA_KERNEL_ASSERT CUDA_KERNEL_LOOP TORCH_CHECK TORCH_INTERNAL_ "
     "TORCH_VERSION"},
    {"python", false, "Python.h pybind11/", "PY_ Py_ PYBIND11_"},
    {"mpi", false, "mpi.h", "MPI_ MPICH OMPI_ OPEN_MPI"},
    {"graphics", false, "EGL/ GL/ GLES GLFW/ GLUT/ X11/ vulkan/", "EGL_ GL_ GLEW_ GLFW_ GLUT_ VK_"},
    {"gtest", false, "gtest/", "GTEST_"},
    {"neon", false, "arm_neon.h", ""},
});

struct Library {
  std::string_view prefix;  ///< of its headers
  std::string_view macros;  ///< that tell its release
};

/// The headers of these libraries have types and macros for device code too, among their functions for the
/// host.
constexpr auto libraries = std::to_array<Library>({
    {"cublas", "CUBLAS_VERSION CUBLAS_VER_MAJOR CUBLAS_VER_MINOR CUBLAS_VER_PATCH"},
    {"cudnn", "CUDNN_VERSION CUDNN_MAJOR CUDNN_MINOR CUDNN_PATCHLEVEL"},
    {"cufft", "CUFFT_VERSION CUFFT_VER_MAJOR CUFFT_VER_MINOR CUFFT_VER_PATCH"},
    {"cusolver", "CUSOLVER_VERSION CUSOLVER_VER_MAJOR CUSOLVER_VER_MINOR CUSOLVER_VER_PATCH"},
    {"cusparse", "CUSPARSE_VERSION CUSPARSE_VER_MAJOR CUSPARSE_VER_MINOR CUSPARSE_VER_PATCH"},
    {"nccl", "NCCL_VERSION_CODE NCCL_MAJOR NCCL_MINOR NCCL_PATCH"},
});

/// The names of the toolkit's headers start with these.
constexpr std::string_view toolkit_prefixes =
    "builtin_types.h cccl/ channel_descriptor.h common_functions.h cooperative_groups crt/ cuComplex.h cub/ "
    "cuda.h cuda/ cudaTypedefs.h cudalibxt.h cuda_ curand device_ driver_ host_ library_types.h "
    "math_constants.h math_functions.h mma.h nv/ nvfunctional sm_ surface_ texture_ thrust/ "
    "vector_functions.h vector_types.h";

/// The toolkit's headers include these standard headers even under NVRTC.
constexpr std::string_view included_by_toolkit =
    "assert.h cmath cstddef cstdint cstdlib cstdio cuda/std/cstdint limits.h math.h stddef.h stdint.h "
    "stdio.h stdlib.h string.h";

/// Up to CUDA 12.5, libcu++ includes its own headers of these names in quotes, and must get those.
constexpr std::string_view quoted_by_old_libcudacxx = "cmath cstddef cstdint";

/// Here `{0}` is a name in `quoted_by_old_libcudacxx`, and `{1}` includes kiln's header. <cuda/std/numeric>
/// came with CUDA 12.6.
constexpr std::string_view old_libcudacxx_or_kiln =
    R"(#if __has_include(<cuda/std/{0}>) && !__has_include(<cuda/std/numeric>)
#include <cuda/std/{0}>
#else
{1}#endif
)";

/// Up to CUDA 12.8, libcu++ defines INFINITY and NAN as doubles that are no constant expressions. The "./"
/// leads past the forwarding header to the file.
constexpr std::string_view libcudacxx_cmath = R"(#undef INFINITY
#undef NAN
#include <cuda/std/detail/libcxx/include/./cmath>
#undef INFINITY
#undef NAN
#define INFINITY __INFINITY__
#define NAN __NAN__
)";

/// Up to CUDA 12.8 this iterator, which cub::BlockLoad needs, includes host code of Thrust if it sees
/// Thrust's version.
constexpr std::string_view cub_input_iterator = R"(#include <cub/config.cuh>
#include <cub/thread/thread_load.cuh>
#include <cub/thread/thread_store.cuh>
#if CUB_VERSION < 200800 && defined(THRUST_VERSION)
#undef THRUST_VERSION
#include <cub/iterator/./cache_modified_input_iterator.cuh>
#define THRUST_VERSION CUB_VERSION
#else
#include <cub/iterator/./cache_modified_input_iterator.cuh>
#endif
)";

/// Under NVRTC, the header `{0}` would declare a `uint64_t` that is not the host's.
constexpr std::string_view without_own_integers = R"(#undef __CUDACC_RTC__
#include <./{0}>
#define __CUDACC_RTC__ 1
)";

const HostPackage* package_of(std::string_view header) {
  const auto names_header = [&](std::string_view it) {
    return contains(it, ".") ? header == it : header.starts_with(it);
  };
  const auto package = std::ranges::find_if(host_packages, [&](const HostPackage& it) {
    return std::ranges::any_of(split(it.headers, " "), names_header);
  });
  return package != host_packages.end() ? &*package : nullptr;
}

const Library* library_of(std::string_view header) {
  const auto library =
      std::ranges::find_if(libraries, [&](const Library& it) { return header.starts_with(it.prefix); });
  const bool is_plain = header.ends_with(".h") && is_identifier(header.substr(0, header.size() - 2));
  return library != libraries.end() && is_plain ? &*library : nullptr;
}

/// Most sources that include such a header use it for host code alone, so it may be absent. Only a test of
/// the library's release is then an error.
std::string library_text(std::string_view header, const Library& library) {
  std::string text = formatted("#if __has_include(<{0}>)\n#include <{0}>\n#else\n", header);
  for (const std::string_view macro : split(library.macros, " ")) {
    text += formatted(
        "#define {} (the headers of {} were not found, so give their folder as an include directory)\n",
        macro, library.prefix);
  }
  return text + "#endif\n";
}

}  // namespace

std::string_view usual_name_of(std::string_view header) {
  std::string_view rest = header;
  return consume(rest, "cccl/") && is_listed("cub cuda nv thrust", rest.substr(0, rest.find('/'))) ? rest
                                                                                                   : header;
}

std::optional<std::string> standard_file_for(std::string_view header) {
  header = usual_name_of(header);
  for (const Substitute& substitute : substitutes) {
    if (is_listed(substitute.headers, header)) {
      return std::string(substitute.file);
    }
  }
  if (is_listed(from_libcudacxx, header) || is_listed(built_in, header) ||
      is_listed(of_the_host_library, header) || is_library_header(header)) {
    return std::string(header);
  }
  if (const HostPackage* const package = package_of(header)) {
    return std::string(package->file);
  }
  return header.ends_with("intrin.h") ? std::optional("intrinsics") : std::nullopt;
}

bool is_absent_under_nvcc(std::string_view header) {
  const HostPackage* const package = package_of(header);
  return package != nullptr && !package->is_installed;
}

std::string_view macros_missing_from(std::string_view file) {
  const auto package = std::ranges::find(host_packages, file, &HostPackage::file);
  return package != host_packages.end() ? package->macros : "";
}

std::string standard_text(std::string_view file) {
  if (const auto found = std::ranges::find(standard_files(), file, &EmbeddedFile::path);
      found != standard_files().end()) {
    return std::string(found->text);
  }
  if (const Library* const library = library_of(file)) {
    return library_text(file, *library);
  }
  if (!is_listed(from_libcudacxx, file)) {
    return "";
  }
  return formatted(R"(#pragma once
#include "cstdint.cuh"
#if __has_include(<cuda/std/{0}>)
#include <cuda/std/{0}>
#include "libcudacxx.cuh"
namespace std {{ using __kiln_names_of_libcudacxx = void; }}
#endif
)",
                   file);
}

bool is_library_header(std::string_view header) {
  return library_of(header) != nullptr;
}

bool is_toolkit_header(std::string_view header) {
  const auto is_prefix = [&](std::string_view it) { return header.starts_with(it); };
  return !contains(header, "..") &&
         (std::ranges::any_of(made_once([] { return split(toolkit_prefixes, " "); }), is_prefix) ||
          is_library_header(header));
}

std::map<std::string, std::string> forwarding_headers_for_toolkit(
    const std::function<std::string(const std::string&)>& add_standard_file) {
  std::map<std::string, std::string> headers = {
      {"cuda/std/detail/libcxx/include/cmath", std::string(libcudacxx_cmath)},
      {"detail/libcxx/include/cmath", std::string(libcudacxx_cmath)},
      {"cub/iterator/cache_modified_input_iterator.cuh", std::string(cub_input_iterator)},
  };
  for (const char* const header : {"cuda_awbarrier_helpers.h", "cuda_pipeline_helpers.h"}) {
    headers[header] = formatted(without_own_integers, header);
  }

  // Up to CUDA 12.5, libcu++ declares its own `int64_t` in this header.
  headers["__cuda/cstdint_prelude.h"] = formatted("#include \"{}\"\n", add_standard_file("cstdint.cuh"));
  for (const std::string_view header : split(included_by_toolkit, " ")) {
    const std::string include =
        formatted("#include \"{}\"\n", add_standard_file(standard_file_for(header).value_or("")));
    headers[std::string(header)] = is_listed(quoted_by_old_libcudacxx, header)
                                       ? formatted(old_libcudacxx_or_kiln, header, include)
                                       : include;
  }
  return headers;
}

}  // namespace kiln::compile
