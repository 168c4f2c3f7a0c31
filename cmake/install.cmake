include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/kiln")

install(TARGETS kiln EXPORT kiln_targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/kiln TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(FILES cache/gpt2.json cache/llama.json DESTINATION "${CMAKE_INSTALL_DATADIR}/kiln")
if(KILN_BUILD_TOOL)
  install(TARGETS kiln_tool EXPORT kiln_targets)
endif()

install(EXPORT kiln_targets NAMESPACE kiln:: FILE kiln-targets.cmake DESTINATION "${package_dir}")
# Later releases only add to the interface.
write_basic_package_version_file("${PROJECT_BINARY_DIR}/kiln-config-version.cmake" COMPATIBILITY AnyNewerVersion)
install(FILES cmake/kiln-config.cmake cmake/embed.cmake cmake/write_embedded.cmake cmake/warm.cmake
              cmake/install_cache.cmake "${PROJECT_BINARY_DIR}/kiln-config-version.cmake" DESTINATION "${package_dir}")
