# The CPU harness: a driver and an NVRTC, in a folder of their own, that run kernel text on the host.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/harness")
add_compile_options(-O2)

add_library(kiln_harness_driver SHARED barriers.cpp block.cpp cluster.cpp driver.cpp tensor_cores.cpp)
kiln_set_warnings(kiln_harness_driver)
target_link_libraries(kiln_harness_driver PRIVATE kiln_stand_in Boost::context ${CMAKE_DL_LIBS})
set_target_properties(kiln_harness_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)

add_library(kiln_harness_nvrtc SHARED nvrtc.cpp)
kiln_embed_folder(kiln_harness_nvrtc FOLDER "${CMAKE_CURRENT_SOURCE_DIR}/device" NAMESPACE harness FUNCTION device_files)
kiln_set_warnings(kiln_harness_nvrtc)
target_compile_features(kiln_harness_nvrtc PRIVATE cxx_std_20)
target_compile_definitions(kiln_harness_nvrtc PRIVATE "HARNESS_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
target_include_directories(kiln_harness_nvrtc PRIVATE .. "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(kiln_harness_nvrtc PRIVATE kiln_cuda_headers ${CMAKE_DL_LIBS})
target_link_options(kiln_harness_nvrtc PRIVATE LINKER:--build-id)
set_target_properties(kiln_harness_nvrtc PROPERTIES OUTPUT_NAME nvrtc SUFFIX .so.13)

# kiln reads NVRTC's version from this name, and loads the file.
add_custom_command(TARGET kiln_harness_nvrtc POST_BUILD
                   COMMAND "${CMAKE_COMMAND}" -E create_symlink libnvrtc.so.13
                           "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libnvrtc-builtins.so.13.0")

add_dependencies(kiln_kernel_tests kiln_harness_driver kiln_harness_nvrtc)

# The GPUs with the least shared memory, without clusters and with them, on the tests whose kernels depend on that.
foreach(gpu 75 120)
  add_test(NAME kernel.as_sm_${gpu}
           COMMAND kiln_kernel_tests --gtest_brief "--gtest_filter=*Beyond*:*FillShared*:*LongLengths*:*Cluster:*Slices*:*KindOfHeadSize*/Portable")
  set_tests_properties(kernel.as_sm_${gpu} PROPERTIES LABELS kernel TIMEOUT 600
                                                      ENVIRONMENT "KILN_TEST_HARNESS=1;STAND_IN_GPUS=${gpu}")
endforeach()

# Contexts that allow smaller clusters than their GPU does, on the tests that would launch larger ones.
foreach(blocks 1 3)
  add_test(NAME kernel.with_clusters_of_${blocks}
           COMMAND kiln_kernel_tests --gtest_brief "--gtest_filter=*BeyondOneBlock:*LongLengths:*Vocabularies")
  set_tests_properties(kernel.with_clusters_of_${blocks} PROPERTIES LABELS kernel TIMEOUT 600
                       ENVIRONMENT "KILN_TEST_HARNESS=1;STAND_IN_CLUSTER=${blocks}")
endforeach()
