find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_executable(kiln_bench ${sources})
kiln_set_warnings(kiln_bench)
kiln_embed_folder(kiln_bench FOLDER kernels NAMESPACE kiln::bench FUNCTION bench_files)
kiln_embed_folder(kiln_bench FOLDER ../examples/generate/kernels FUNCTION generate_kernels)
add_dependencies(kiln_bench kiln_tool)
# The tests' references check every result, and the examples that are models are cases.
target_include_directories(kiln_bench PRIVATE ../tests ../examples)
# The internals are for the baselines, which call the driver and NVRTC bare.
target_link_libraries(kiln_bench PRIVATE kiln_internal nlohmann_json::nlohmann_json)
