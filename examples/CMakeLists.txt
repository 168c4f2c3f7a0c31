add_executable(quick_start quick_start.cpp)
kiln_set_warnings(quick_start)
target_link_libraries(quick_start PRIVATE kiln::kiln)

add_subdirectory(service)
kiln_set_warnings(service)
