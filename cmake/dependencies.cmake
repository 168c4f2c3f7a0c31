# The library's dependencies. All but MSVC's demangler are used as headers only, so nothing of them reaches a consumer's link line.

function(kiln_require_header variable header advice)
  find_path(${variable} "${header}" ${ARGN})
  if(NOT ${variable})
    message(FATAL_ERROR "kiln needs ${header}. ${advice}, or set ${variable} to the directory that holds it.")
  endif()
endfunction()

# NVIDIA's headers may come from a toolkit, a conda environment or wheels. scripts/setup unpacks the last
# into the build folder.
set(cuda_roots "${CUDAToolkit_ROOT}" "${PROJECT_BINARY_DIR}/wheels/cuda" "$ENV{CUDA_HOME}" "$ENV{CUDA_PATH}")
foreach(environment "$ENV{VIRTUAL_ENV}" "$ENV{CONDA_PREFIX}")
  if(environment)
    file(TO_CMAKE_PATH "${environment}" environment)
    file(GLOB wheel_roots LIST_DIRECTORIES true "${environment}/lib/python3*/site-packages/nvidia/cu*"
         "${environment}/lib/python3*/site-packages/nvidia/nvtx"
         "${environment}/Lib/site-packages/nvidia/cu*")
    list(APPEND cuda_roots "${environment}" "${environment}/Library" ${wheel_roots})
  endif()
endforeach()
if(SKBUILD)
  # pip has put the wheels that pyproject.toml asks for into a folder of this path.
  list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE wheel_roots)
  list(PREPEND cuda_roots ${wheel_roots})
endif()
list(REMOVE_ITEM cuda_roots "")

string(CONCAT wheel_advice "the wheels nvidia-cuda-runtime and nvidia-cuda-nvrtc (with -cu12 after each for CUDA 12) "
              "in a virtual environment that is active")
set(cuda_search
    HINTS ${cuda_roots}
    PATHS /usr/local/cuda /opt/cuda
    PATH_SUFFIXES include "targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include" targets/sbsa-linux/include)
kiln_require_header(KILN_CUDA_INCLUDE_DIR cudaTypedefs.h
                    "Install a CUDA toolkit, or ${wheel_advice}" ${cuda_search})
kiln_require_header(KILN_NVRTC_INCLUDE_DIR nvrtc.h
                    "Install a CUDA toolkit, or ${wheel_advice}" ${cuda_search})
kiln_require_header(KILN_XXHASH_INCLUDE_DIR xxhash.h "Install libxxhash-dev")
kiln_require_header(KILN_FMT_INCLUDE_DIR fmt/format.h "Install libfmt-dev")
kiln_require_header(KILN_JSON_INCLUDE_DIR nlohmann/json.hpp "Install nlohmann-json3-dev")
kiln_require_header(KILN_RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h "Install rapidjson-dev")

find_path(KILN_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h ${cuda_search})
if(NOT KILN_NVTX_INCLUDE_DIR)
  message(STATUS "NVTX's header was not found, so profilers will show no ranges of kiln's. The wheel nvidia-nvtx has it")
endif()

if(MSVC)
  include("${CMAKE_CURRENT_LIST_DIR}/cufilt.cmake")
endif()

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

add_library(kiln_cuda_headers INTERFACE)
target_include_directories(kiln_cuda_headers SYSTEM INTERFACE "${KILN_CUDA_INCLUDE_DIR}" "${KILN_NVRTC_INCLUDE_DIR}")
if(KILN_NVTX_INCLUDE_DIR)
  target_include_directories(kiln_cuda_headers SYSTEM INTERFACE "${KILN_NVTX_INCLUDE_DIR}")
  target_compile_definitions(kiln_cuda_headers INTERFACE KILN_HAS_NVTX)
endif()
