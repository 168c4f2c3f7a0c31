# Drops from a list of sources those of the other system: what lies in a folder posix/ or windows/, or has that
# word between dots in its name.
function(kiln_keep_own_system list)
  set(kept ${${list}})
  set(windows_only ${kept})
  list(FILTER windows_only INCLUDE REGEX "[./]windows[./][^/]*$")
  if(WIN32)
    list(FILTER kept EXCLUDE REGEX "[./]posix[./][^/]*$")
    # In a batch, the macros of windows.h would reach other files.
    set_source_files_properties(${windows_only} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  elseif(windows_only)
    list(REMOVE_ITEM kept ${windows_only})
  endif()
  set(${list} ${kept} PARENT_SCOPE)
endfunction()
