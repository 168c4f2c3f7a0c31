# The install step of kiln_warm_cache: runs the command that follows `destination` on that directory.
function(kiln_install_cache destination)
  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/" NORMALIZE)
  set(staged "$ENV{DESTDIR}${destination}")
  message(STATUS "Warming: ${staged}")
  execute_process(COMMAND ${ARGN} --cache-dir "${staged}" COMMAND_ERROR_IS_FATAL ANY)
  if(NOT EXISTS "${staged}/v1")
    return()
  endif()

  # Like any installed file, the entries are listed, and readable by all whatever the umask.
  set(file_modes OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  set(folder_modes ${file_modes} OWNER_EXECUTE GROUP_EXECUTE WORLD_EXECUTE)
  file(CHMOD "${staged}" PERMISSIONS ${folder_modes})
  file(CHMOD_RECURSE "${staged}/v1" FILE_PERMISSIONS ${file_modes} DIRECTORY_PERMISSIONS ${folder_modes})

  file(GLOB_RECURSE entries RELATIVE "${staged}" "${staged}/v1/*")
  list(TRANSFORM entries PREPEND "${destination}/")
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} ${entries} PARENT_SCOPE)
endfunction()
