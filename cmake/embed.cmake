# kiln_embed_folder(<target> FOLDER <dir> NAMESPACE <namespace> FUNCTION <name>)
#
# Builds the files of a folder into a target, which gains the definition of
#     std::span<const kiln::EmbeddedFile> <namespace>::<name>();
function(kiln_embed_folder target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER;NAMESPACE;FUNCTION" "")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${arg_FOLDER}/*")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/write_embedded.cmake")
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${arg_FUNCTION}.cpp")

  # A removed file changes no other's time, but it does change this list.
  file(CONFIGURE OUTPUT "${output}.list" CONTENT "${files}" @ONLY)

  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${arg_FOLDER}" "-DNAMESPACE=${arg_NAMESPACE}" "-DFUNCTION=${arg_FUNCTION}"
            "-DOUTPUT=${output}" -P "${script}"
    DEPENDS ${files} "${script}" "${output}.list"
    COMMENT "Embedding ${arg_FOLDER}"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()
