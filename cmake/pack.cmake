# `cpack` in the build folder makes a .tar.gz of the installation and, where Debian's tools are, a .deb.
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "kiln-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_CONTACT "The kiln developers")
set(CPACK_PACKAGE_DESCRIPTION "A C++20 library and command that compile CUDA kernels with NVRTC, cache them and launch them.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

find_program(KILN_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(KILN_DPKG_SHLIBDEPS)
  # NVIDIA's libraries are no dependencies: they are opened at run time, and may come from wheels or conda.
  list(APPEND CPACK_GENERATOR DEB)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()

include(CPack)
