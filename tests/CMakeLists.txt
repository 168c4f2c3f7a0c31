find_package(GTest REQUIRED)
include(GoogleTest)

if(NOT KILN_BUILD_TOOL OR NOT KILN_BUILD_EXAMPLES)
  message(FATAL_ERROR "kiln's tests run the kiln command and the examples. Turn KILN_BUILD_TOOL and "
                      "KILN_BUILD_EXAMPLES on, or KILN_BUILD_TESTS off.")
endif()
find_package(nlohmann_json REQUIRED)

# Optimising the tests would double their build time, and they spend theirs in NVRTC.
add_compile_options($<$<CXX_COMPILER_ID:GNU,Clang>:-O0>)
add_compile_definitions($<$<PLATFORM_ID:Windows>:_USE_MATH_DEFINES>)

add_subdirectory(stand_in)

# Hosts, for what only a whole process can show.
add_executable(kiln_scenario support/scenarios.cpp)
target_include_directories(kiln_scenario PRIVATE ../src)
add_executable(kiln_launcher support/launcher.cpp)
foreach(host kiln_scenario kiln_launcher)
  kiln_set_warnings(${host})
  target_link_libraries(${host} PRIVATE kiln::kiln Threads::Threads)
endforeach()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "(scenarios|launcher|kernel_main)\\.cpp$")
kiln_keep_own_system(support_sources)
add_library(kiln_test_support OBJECT ${support_sources})
kiln_set_warnings(kiln_test_support)
target_include_directories(kiln_test_support PUBLIC .)
target_link_libraries(kiln_test_support PUBLIC kiln_internal GTest::gtest_main nlohmann_json::nlohmann_json)

# A file's name puts it in a tier: NAME.TIER_test.cpp.
foreach(tier host stand_in kernel gpu)
  set(target kiln_${tier}_tests)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.${tier}_test.cpp")
  kiln_keep_own_system(sources)
  add_executable(${target} ${sources})
  kiln_set_warnings(${target})
  target_include_directories(${target} PRIVATE ../examples)
  target_link_libraries(${target} PRIVATE kiln_test_support kiln_internal)
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${target} PRIVATE <gtest/gtest.h> <filesystem> <functional> <random> <thread>)
  endif()
  add_dependencies(${target} kiln_tool from_c lion service gated_swish classifier kiln_scenario kiln_launcher kiln_stand_ins)
  set_target_properties(${target} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  gtest_discover_tests(${target} TEST_PREFIX ${tier}. DISCOVERY_MODE PRE_TEST PROPERTIES LABELS ${tier} TIMEOUT 600)
endforeach()

# A cublasLt.h elsewhere on the compiler's path may belong to another release of CUDA. The glob notices a header that
# scripts/setup has fetched since the last configuration.
file(GLOB cublaslt_header CONFIGURE_DEPENDS "${KILN_CUDA_INCLUDE_DIR}/cublasLt.h")
if(cublaslt_header)
  target_compile_definitions(kiln_host_tests PRIVATE KILN_HAS_CUBLASLT_HEADER)
endif()

# One test reads the files that are embedded in the library.
target_include_directories(kiln_host_tests PRIVATE $<TARGET_PROPERTY:kiln_internal,INCLUDE_DIRECTORIES>)

# Linked, it is the driver that kiln finds, so the product needs no switch for tests.
target_link_libraries(kiln_stand_in_tests PRIVATE kiln_stand_in_driver)
if(WIN32)
  set_target_properties(kiln_stand_in_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/stand_in>")
  if(MSVC)
    add_custom_command(TARGET kiln_stand_in_tests POST_BUILD COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:kiln_cufilt>
                                                                     $<TARGET_FILE_DIR:kiln_stand_in_tests>)
  endif()
else()
  # The older kind of run path comes before LD_LIBRARY_PATH, where containers put the real driver.
  target_link_options(kiln_stand_in_tests PRIVATE LINKER:--disable-new-dtags)
endif()

configure_file(ops/fixtures/pytorch.json "${PROJECT_BINARY_DIR}/fixtures/pytorch.json" COPYONLY)
foreach(manifest cache/gpt2.json cache/llama.json bench/manifest.json)
  configure_file(../${manifest} "${PROJECT_BINARY_DIR}/fixtures/" COPYONLY)
endforeach()

file(GLOB nvcc_probes CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/compile" compile/nvcc/*)
foreach(probe ${nvcc_probes})
  configure_file(compile/${probe} "${PROJECT_BINARY_DIR}/fixtures/${probe}" COPYONLY)
endforeach()

add_subdirectory(fuzz)
add_subdirectory(release)

target_sources(kiln_kernel_tests PRIVATE support/kernel_main.cpp)
find_package(Boost CONFIG QUIET COMPONENTS context)
if(TARGET Boost::context AND NOT WIN32) # Boost_FOUND can be true with the headers alone
  add_subdirectory(harness)
else()
  message(STATUS "There is no CPU harness, which needs Linux and Boost.Context, so the kernel tests need a GPU")
endif()

# The rest are for Linux.
if(WIN32)
  return()
endif()

# scripts/test-python builds this, and runs the tests of tests/python.
if(KILN_BUILD_PYTHON)
  add_custom_target(kiln_python_tests DEPENDS kiln_python_package kiln_stand_ins)
  if(TARGET generate)
    add_dependencies(kiln_python_tests generate train)
  endif()
  if(TARGET kiln_harness_driver)
    add_dependencies(kiln_python_tests kiln_harness_driver kiln_harness_nvrtc)
  endif()
endif()

add_subdirectory(guest)
add_subdirectory(layers)

add_test(NAME package.header_time COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/package/time_header" "${CMAKE_CXX_COMPILER}"
                                          "${PROJECT_SOURCE_DIR}")
add_test(NAME package.embed_folder COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/package/embed_folder" "${PROJECT_SOURCE_DIR}"
                                           "${CMAKE_GENERATOR}" "${CMAKE_CXX_COMPILER}")
set_tests_properties(package.header_time package.embed_folder PROPERTIES LABELS package)
set_tests_properties(package.header_time PROPERTIES SKIP_RETURN_CODE 77)

if(KILN_INSTALL)
  foreach(route installed packed from_source)
    add_test(NAME package.${route}
             COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/package/build_consumer" ${route} "${PROJECT_SOURCE_DIR}"
                     "${PROJECT_BINARY_DIR}")
    set_tests_properties(package.${route} PROPERTIES LABELS package TIMEOUT 900 SKIP_RETURN_CODE 77 COST 100)
  endforeach()
endif()

add_subdirectory(docs)
