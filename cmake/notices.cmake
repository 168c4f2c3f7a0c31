# Some libraries are compiled in, so their notices go along: those of the Debian or vcpkg packages that were used.

function(kiln_install_notice destination name debian_package)
  find_file(KILN_${name}_NOTICE NAMES "share/${name}/copyright" "share/doc/${debian_package}/copyright"
            PATHS ${CMAKE_PREFIX_PATH} /usr NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(KILN_${name}_NOTICE)
    install(FILES "${KILN_${name}_NOTICE}" DESTINATION "${destination}" RENAME "${name}.txt")
  else()
    message(STATUS "No licence notice of ${name} was found. To install one, set KILN_${name}_NOTICE")
  endif()
endfunction()

function(kiln_install_notices destination)
  kiln_install_notice("${destination}" fmt libfmt-dev)
  kiln_install_notice("${destination}" xxhash libxxhash-dev)
  kiln_install_notice("${destination}" nlohmann-json nlohmann-json3-dev)
  kiln_install_notice("${destination}" rapidjson rapidjson-dev)
  if(KILN_NVTX_INCLUDE_DIR)
    # NVTX has no package of its own, and its header starts with its notice.
    install(FILES "${KILN_NVTX_INCLUDE_DIR}/nvtx3/nvToolsExt.h" DESTINATION "${destination}" RENAME nvtx.txt)
  endif()
  if(KILN_BUILD_TOOL)
    kiln_install_notice("${destination}" cli11 libcli11-dev)
  endif()
endfunction()
