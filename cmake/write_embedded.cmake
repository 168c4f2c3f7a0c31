# The build step of kiln_embed_folder: writes a folder's files to OUTPUT as C++, unless it has them already.
cmake_minimum_required(VERSION 3.22)
include("${CMAKE_CURRENT_LIST_DIR}/list_folder.cmake")

# Matches a path with a part such as ".env", ".git", "a.cu~" or "#a.cu#".
set(hidden_part "(^|/)(\\.[^./]|\\.\\.[^/]|[^/]*~(/|$)|#[^/]*#(/|$))")

# Matches a path with a part that is named like a secret or a tool's leftover, such as "prod.env" or "a.cu.bak".
set(stray_part
    "(^|/)([^/]*\\.(env|bak|orig|rej|swp|pem|key|p12|pfx)|(credentials|secrets?)\\.(ini|json|toml|txt|ya?ml)|id_(rsa|dsa|ecdsa|ed25519)([-_][^/.]*)?(\\.pub)?|__pycache__)(/|$)")

# Sets `result` to a C++ string literal with exactly the bytes of `text`. It is safe to print, too.
function(spell_literal text result)
  if(NOT text MATCHES "^[-+ ./0-9A-Z_a-z]*$")
    string(HEX "${text}" text)
    string(REGEX REPLACE ".." "\\\\x\\0" text "${text}")
  endif()
  set(${result} "\"${text}\"" PARENT_SCOPE)
endfunction()

function(leave_out path reason)
  spell_literal("${path}" literal)
  set_property(GLOBAL APPEND_STRING PROPERTY omissions "\n  ${literal} ${reason}")
endfunction()

# Sets `result` to why the link `path` is not followed, or to nothing.
function(judge_link path result)
  set(link "${folder}/${path}")
  cmake_path(GET link PARENT_PATH parent)
  file(REAL_PATH "${parent}" parent)
  file(REAL_PATH "${link}" target)
  file(READ_SYMLINK "${link}" first_target)
  cmake_path(GET first_target FILENAME first_name)

  # Only the way from the link to its target counts, since the whole project may lie in a hidden folder.
  cmake_path(RELATIVE_PATH target BASE_DIRECTORY "${parent}" OUTPUT_VARIABLE way)
  cmake_path(IS_PREFIX target "${real_folder}" holds_folder)
  string(TOLOWER "${way}/${first_name}" lower_names)

  if(NOT EXISTS "${target}")
    set(${result} "is a link that leads nowhere" PARENT_SCOPE)
  elseif(way MATCHES "${hidden_part}" OR first_name MATCHES "${hidden_part}")
    set(${result} "is a link to something hidden" PARENT_SCOPE)
  elseif(lower_names MATCHES "${stray_part}")
    set(${result} "is a link to what is named like a secret or a leftover" PARENT_SCOPE)
  elseif(holds_folder AND NOT target STREQUAL real_folder)
    set(${result} "is a link to a folder above the embedded one" PARENT_SCOPE)
  else()
    set(${result} "" PARENT_SCOPE)
  endif()
endfunction()

# Adds the file `path` of the folder to the property `files`, or else all that may be embedded below that path.
# `links` lists the targets of the links that led here.
function(collect path links)
  set(full "${folder}/${path}")
  if(NOT IS_DIRECTORY "${full}")
    kiln_pack_name(path)
    set_property(GLOBAL APPEND PROPERTY files "${path}")
    return()
  endif()

  # A cycle of links is followed once, which is what a link such as "mylib -> ." is made for.
  if(IS_SYMLINK "${full}")
    file(REAL_PATH "${full}" target)
    kiln_pack_name(target)
    if(target IN_LIST links)
      return()
    endif()
    list(APPEND links "${target}")
  endif()
  collect_below("${path}/" "${links}")
endfunction()

# `prefix` is empty for the folder itself, and otherwise ends in a slash.
function(collect_below prefix links)
  string(REGEX REPLACE "/$" "" directory "${folder}/${prefix}")
  kiln_list_folder("${directory}" names)

  foreach(name IN LISTS names)
    kiln_unpack_name(name)
    set(path "${prefix}${name}")
    if(name MATCHES "${hidden_part}" OR path IN_LIST named)
      continue()
    endif()

    set(objection "")
    string(TOLOWER "${name}" lower_name)
    if(lower_name MATCHES "${stray_part}")
      set(objection "is named like a secret or a leftover")
    elseif(EXISTS "${folder}/${path}/CMakeCache.txt")
      set(objection "is a build folder")
    elseif(EXISTS "${folder}/${path}/pyvenv.cfg")
      set(objection "is a Python environment")
    elseif(IS_SYMLINK "${folder}/${path}")
      judge_link("${path}" objection)
    endif()

    if(objection STREQUAL "")
      collect("${path}" "${links}")
    else()
      leave_out("${path}" "${objection}")
    endif()
  endforeach()
endfunction()

# Sets `result` to the bytes of a file in hexadecimal. A pipe has no size, and reading it would wait for ever.
function(read_bytes path result)
  set(hex "")
  file(SIZE "${folder}/${path}" size)
  if(size GREATER 0)
    file(READ "${folder}/${path}" hex HEX)
  endif()
  set(${result} "${hex}" PARENT_SCOPE)
endfunction()

# Sets `result` to a digest of all that decides the output.
function(digest_inputs files result)
  file(SHA256 "${CMAKE_CURRENT_FUNCTION_LIST_FILE}" inputs)
  foreach(path IN LISTS files)
    kiln_unpack_name(path)
    set(contents "")
    file(SIZE "${folder}/${path}" size)
    if(size GREATER 0)
      file(SHA256 "${folder}/${path}" contents)
    endif()
    string(SHA256 inputs "${inputs} ${contents} ${path}")
  endforeach()

  string(SHA256 inputs "${inputs} ${QUALIFIED_NAME} ${omissions}")
  set(${result} "${inputs}" PARENT_SCOPE)
endfunction()

# The bytes become character lists, because some compilers limit the length of a string literal.
function(write_source files heading destination)
  file(WRITE "${destination}" "${heading}\n#include \"${FUNCTION}.hpp\"\n\n"
                              "namespace {\nnamespace ${FUNCTION}_data {\n\n")
  set(entries "")
  set(index 0)
  foreach(path IN LISTS files)
    kiln_unpack_name(path)
    read_bytes("${path}" hex)
    string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
    string(REGEX REPLACE "([0-9a-f][0-9a-f])" "'\\\\x\\1'," characters "${hex}")
    file(APPEND "${destination}" "constexpr char text_${index}[] = {\n${characters}0};\n")

    spell_literal("${path}" literal)
    string(APPEND entries "    {${literal}, {text_${index}, sizeof text_${index} - 1}},\n")
    math(EXPR index "${index} + 1")
  endforeach()

  file(APPEND "${destination}" "
constexpr kiln::EmbeddedFile files[] = {
${entries}};

}  // namespace ${FUNCTION}_data
}  // namespace

std::span<const kiln::EmbeddedFile> ${QUALIFIED_NAME}() {
  return ${FUNCTION}_data::files;
}
")
endfunction()

file(READ "${OUTPUT}.folder" folder)
file(READ "${OUTPUT}.named" given)
string(REGEX REPLACE "/$" "" folder "${folder}")
file(REAL_PATH "${folder}" real_folder)
spell_literal("${folder}" folder_literal)

set(named "")
foreach(path IN LISTS given)
  cmake_path(NORMAL_PATH path)
  string(REGEX REPLACE "/$" "" path "${path}")
  if(path MATCHES "^(/|\\.\\.?(/|$))" OR NOT EXISTS "${folder}/${path}")
    spell_literal("${path}" literal)
    message(FATAL_ERROR "kiln_embed_folder: INCLUDE_HIDDEN names ${literal}, which is not in ${folder_literal}")
  endif()
  list(APPEND named "${path}")
endforeach()

collect_below("" "")
foreach(path IN LISTS named)
  collect("${path}" "")
endforeach()

get_property(files GLOBAL PROPERTY files)
get_property(omissions GLOBAL PROPERTY omissions)
list(REMOVE_DUPLICATES files)
list(SORT files)
if("${files}" STREQUAL "")
  message(FATAL_ERROR "kiln_embed_folder: ${folder_literal} has no files, or only hidden ones${omissions}")
endif()

digest_inputs("${files}" digest)
set(heading "// Generated by kiln_embed_folder from inputs whose digest is ${digest}.")
if(EXISTS "${OUTPUT}")
  file(STRINGS "${OUTPUT}" old_heading LIMIT_COUNT 1)
  if(old_heading STREQUAL heading)
    return()
  endif()
endif()

if(NOT "${omissions}" STREQUAL "")
  message(WARNING "kiln_embed_folder leaves these out of ${QUALIFIED_NAME}(), unless INCLUDE_HIDDEN names them:"
                  "${omissions}")
endif()

# CMake misses a failure to write the last bytes, and a cut file with the right heading would stay for good.
write_source("${files}" "${heading}" "${OUTPUT}.draft")
file(STRINGS "${OUTPUT}.draft" ending REGEX "^}$")
if(NOT ending STREQUAL "}")
  message(FATAL_ERROR "kiln_embed_folder: cannot write ${OUTPUT}")
endif()
file(RENAME "${OUTPUT}.draft" "${OUTPUT}")
