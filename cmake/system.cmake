# Drops from a list of sources those of the other system: what lies in a folder posix/ or windows/, or has that
# word between dots in its name.
function(kiln_keep_own_system list)
  set(windows_pattern "[./]windows[./][^/]*$")
  set(kept ${${list}})
  set(windows_only ${kept})
  list(FILTER windows_only INCLUDE REGEX "${windows_pattern}")
  list(FILTER kept EXCLUDE REGEX "${windows_pattern}")
  if(WIN32)
    list(FILTER kept EXCLUDE REGEX "[./]posix[./][^/]*$")
    list(APPEND kept ${windows_only}) # last, so that in a batch the macros of windows.h reach no other file
  endif()
  set(${list} ${kept} PARENT_SCOPE)
endfunction()
