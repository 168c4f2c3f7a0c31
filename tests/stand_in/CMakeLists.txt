# Gives a library the file name of one of NVIDIA's, in a folder that neither kiln nor the loader searches.
function(kiln_name_as target folder linux_name windows_name)
  set(place "$<1:${PROJECT_BINARY_DIR}/${folder}>") # an expression gets no subfolder for the configuration
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" ARCHIVE_OUTPUT_NAME ${target}
                                             LIBRARY_OUTPUT_NAME ${linux_name} LIBRARY_OUTPUT_DIRECTORY "${place}"
                                             RUNTIME_OUTPUT_NAME ${windows_name} RUNTIME_OUTPUT_DIRECTORY "${place}"
                                             WINDOWS_EXPORT_ALL_SYMBOLS ON)
endfunction()

set(sources contexts.cpp cublaslt.cpp cufile.posix.cpp kernels.cpp nccl.cpp pages.posix.cpp pages.windows.cpp resources.cpp)
kiln_keep_own_system(sources)
add_library(kiln_stand_in OBJECT ${sources})
kiln_set_warnings(kiln_stand_in)
target_compile_features(kiln_stand_in PUBLIC cxx_std_20)
target_include_directories(kiln_stand_in PUBLIC .. PRIVATE ../../src)
set_source_files_properties(cublaslt.cpp PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU,Clang>:-O2>"
                                                    SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(kiln_stand_in PUBLIC kiln_cuda_headers)
set_target_properties(kiln_stand_in PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(kiln_stand_in_driver SHARED)
target_link_libraries(kiln_stand_in_driver PUBLIC kiln_stand_in)
if(MINGW)
  # GNU's linker would export its runtime too. lld does not, and has no such flag.
  include(CheckLinkerFlag)
  check_linker_flag(CXX LINKER:--exclude-libs,ALL KILN_HAS_EXCLUDE_LIBS)
  target_link_options(kiln_stand_in_driver PRIVATE $<$<BOOL:${KILN_HAS_EXCLUDE_LIBS}>:LINKER:--exclude-libs,ALL>)
endif()
kiln_name_as(kiln_stand_in_driver stand_in libcuda.so.1 nvcuda.dll)
add_custom_target(kiln_stand_ins DEPENDS kiln_stand_in_driver)

foreach(major 12 13)
  add_library(kiln_decoy_nvrtc_${major} SHARED decoy_nvrtc.cpp)
  target_link_libraries(kiln_decoy_nvrtc_${major} PRIVATE kiln_cuda_headers)
  target_link_options(kiln_decoy_nvrtc_${major} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--build-id>)
  kiln_name_as(kiln_decoy_nvrtc_${major} decoy libnvrtc.so.${major} nvrtc64_${major}0_0.dll)
  add_dependencies(kiln_stand_ins kiln_decoy_nvrtc_${major})
endforeach()

if(NOT WIN32)
  add_library(kiln_faults MODULE faults.cpp)
  kiln_set_warnings(kiln_faults)
  target_compile_features(kiln_faults PRIVATE cxx_std_20)
  target_link_libraries(kiln_faults PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(kiln_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/stand_in")
  add_dependencies(kiln_stand_ins kiln_faults)
endif()

if(NOT WIN32 AND KILN_NVTX_INCLUDE_DIR)
  add_library(kiln_profiler MODULE profiler.cpp)
  target_link_libraries(kiln_profiler PRIVATE kiln_cuda_headers)
  set_target_properties(kiln_profiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/stand_in")
  add_dependencies(kiln_stand_ins kiln_profiler)
endif()
