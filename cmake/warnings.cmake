# The warnings, and MSVC's conformance to the standard, for all of the project's own targets.
function(kiln_set_warnings target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 /permissive- /Zc:preprocessor /utf-8 /bigobj)
    target_compile_definitions(${target} PRIVATE _CRT_SECURE_NO_WARNINGS)
  elseif(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                                             $<$<BOOL:${KILN_WERROR}>:-Werror>)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
    target_compile_options(${target} PRIVATE -Wno-restrict) # GCC 12 raises it falsely within std::string
  endif()
endfunction()
