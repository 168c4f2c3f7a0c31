# A project that uses kiln by whichever ROUTE it is given.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(ROUTE STREQUAL "installed")
  find_package(kiln 0.1 REQUIRED)
elseif(ROUTE STREQUAL "subdirectory")
  add_subdirectory("${KILN_LOCATION}" _deps/kiln-build) # where FetchContent builds it
else()
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY "${KILN_LOCATION}" GIT_TAG main)
  FetchContent_MakeAvailable(kiln)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE kiln::kiln)
kiln_embed_folder(consumer FOLDER kernels NAMESPACE my::app FUNCTION kernels)
kiln_warm_cache(warm_kernels MANIFESTS kernels/manifest.json ARCH 80-real 90 CACHE_DIR "warm cache"
                INSTALL_DESTINATION share/kernels COMPONENT kernels)
