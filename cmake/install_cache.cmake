cmake_policy(VERSION 3.22) # an install script sets none
include("${CMAKE_CURRENT_LIST_DIR}/list_folder.cmake")

# Makes the folder `path` of the cache at `root`, and kiln's files below it, readable by all whatever the umask, as
# installed files are. Sets `result` to the paths of those files. Anything else in there keeps its permissions.
function(kiln_publish_cache_folder root path result)
  set(file_modes OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  file(CHMOD "${root}/${path}" PERMISSIONS ${file_modes} OWNER_EXECUTE GROUP_EXECUTE WORLD_EXECUTE)

  set(target_directories "(sm|compute)_[0-9]+[af]?(/cuda-[0-9]+\\.[0-9]+-[0-9a-f]+(/[0-9a-f]+(/[0-9a-f]+)?)?)?")
  set(tuning_results "tuning(/gpu-[-0-9a-z]+sm(/[0-9a-f]+(/[0-9a-f]+)?)?)?")
  set(files "")
  kiln_list_folder("${root}/${path}" names)
  foreach(name IN LISTS names)
    set(inner "${path}/${name}")
    if(IS_SYMLINK "${root}/${inner}" OR NOT (inner MATCHES "^v1/(kiln\\.size|${target_directories})$"
                                             OR inner MATCHES "^v1/${tuning_results}$"))
      continue()
    endif()

    if(IS_DIRECTORY "${root}/${inner}")
      kiln_publish_cache_folder("${root}" "${inner}" below)
      list(APPEND files ${below})
    else()
      file(CHMOD "${root}/${inner}" PERMISSIONS ${file_modes})
      list(APPEND files "${inner}")
    endif()
  endforeach()
  set(${result} "${files}" PARENT_SCOPE)
endfunction()

# The install step of kiln_warm_cache: runs the command that follows `destination` on that directory.
function(kiln_install_cache destination)
  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/" NORMALIZE)
  string(REGEX REPLACE "/$" "" destination "${destination}")
  set(staged "$ENV{DESTDIR}${destination}")
  cmake_path(ABSOLUTE_PATH staged NORMALIZE)

  # A directory that is there already may be private on purpose.
  if(NOT IS_DIRECTORY "${staged}")
    file(MAKE_DIRECTORY "${staged}")
    file(CHMOD "${staged}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                                       WORLD_EXECUTE)
  endif()

  message(STATUS "Warming: ${staged}")
  execute_process(COMMAND ${ARGN} --cache-dir "${staged}" COMMAND_ERROR_IS_FATAL ANY)
  if(IS_DIRECTORY "${staged}/v1")
    file(REMOVE_RECURSE "${staged}/v1/sources") # These indices serve only the machine that wrote them.
    kiln_publish_cache_folder("${staged}" v1 entries)
    list(TRANSFORM entries PREPEND "${destination}/")
    set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} ${entries} PARENT_SCOPE)
  endif()
endfunction()
