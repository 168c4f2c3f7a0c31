set(examples lion quick_start tune_transpose)

# kiln itself links no CUDA library. This example's host does, and on Windows that library needs MSVC's runtime.
find_library(KILN_CUDART_LIBRARY NAMES cudart libcudart.so.13 libcudart.so.12 NO_DEFAULT_PATH
             PATHS "${KILN_CUDA_INCLUDE_DIR}/.." PATH_SUFFIXES lib64 lib lib/x64)
if(KILN_CUDART_LIBRARY AND EXISTS "${KILN_CUDA_INCLUDE_DIR}/crt" AND NOT MINGW)
  list(APPEND examples with_cuda_runtime)
endif()

foreach(example ${examples})
  add_executable(${example} ${example}.cpp)
  kiln_set_warnings(${example})
  target_link_libraries(${example} PRIVATE kiln::kiln)
endforeach()
if(TARGET with_cuda_runtime)
  target_link_libraries(with_cuda_runtime PRIVATE kiln_cuda_headers "${KILN_CUDART_LIBRARY}")
endif()

add_executable(from_c from_c.c)
kiln_set_warnings(from_c)
target_link_libraries(from_c PRIVATE kiln::kiln)
set_target_properties(from_c PROPERTIES C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
# A struct of kiln.h may have no padding, where an older caller would leave garbage in a later version's member.
target_compile_options(from_c PRIVATE $<$<C_COMPILER_ID:GNU,Clang>:-Wpadded>)

add_executable(classifier classifier/main.cpp)
kiln_set_warnings(classifier)
target_link_libraries(classifier PRIVATE kiln::kiln)

add_subdirectory(service)
kiln_set_warnings(service)

add_subdirectory(gated_swish)
kiln_set_warnings(gated_swish)

# The two language models start their tokenizer with POSIX calls.
find_package(CLI11 QUIET)
find_package(nlohmann_json QUIET)
if(UNIX AND CLI11_FOUND AND nlohmann_json_FOUND)
  foreach(example generate train)
    add_executable(${example} ${example}/main.cpp)
    kiln_set_warnings(${example})
    target_include_directories(${example} PRIVATE .)
    target_link_libraries(${example} PRIVATE kiln::kiln CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  endforeach()
  kiln_embed_folder(generate FOLDER generate/kernels FUNCTION generate_kernels)
endif()
