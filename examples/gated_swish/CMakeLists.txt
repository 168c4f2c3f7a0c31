# Builds within kiln, or by itself against an installed kiln.
cmake_minimum_required(VERSION 3.22)
project(gated_swish LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(kiln REQUIRED)
endif()

add_executable(gated_swish main.cpp)
target_link_libraries(gated_swish PRIVATE kiln::kiln)
