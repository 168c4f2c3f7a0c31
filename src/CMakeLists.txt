# The layers, lowest first. Each includes only those before it.
set(layers core platform cuda compile cache remote manifest device jit tuning runtime define storage ops checkpoint deploy c_api)
set(patterns ${layers})
list(TRANSFORM patterns APPEND "/*.cpp")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
kiln_keep_own_system(sources)

# The library's code with its private headers. The tool and the tests link this, to reach what is not exported.
add_library(kiln_internal OBJECT ${sources})
kiln_embed_folder(kiln_internal FOLDER "${PROJECT_SOURCE_DIR}/kernels_src" NAMESPACE kiln::ops FUNCTION shipped_files)
kiln_embed_folder(kiln_internal FOLDER compile/standard NAMESPACE kiln::compile FUNCTION standard_files)
kiln_set_warnings(kiln_internal)
target_compile_features(kiln_internal PUBLIC cxx_std_20)
target_compile_definitions(kiln_internal PUBLIC FMT_HEADER_ONLY PRIVATE "KILN_VERSION=\"${PROJECT_VERSION}\"")
target_include_directories(kiln_internal PUBLIC "${PROJECT_SOURCE_DIR}/include" . "${PROJECT_SOURCE_DIR}/kernels_src")
target_include_directories(kiln_internal SYSTEM PUBLIC "${KILN_FMT_INCLUDE_DIR}" PRIVATE "${KILN_XXHASH_INCLUDE_DIR}"
                                                "${KILN_JSON_INCLUDE_DIR}" "${KILN_RAPIDJSON_INCLUDE_DIR}")
target_link_libraries(kiln_internal PUBLIC kiln_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(kiln_internal PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                               VISIBILITY_INLINES_HIDDEN ON)
if(NOT PROJECT_IS_TOP_LEVEL)
  # Within another project kiln is built once and not edited, and this takes a fraction of the time.
  set_target_properties(kiln_internal PROPERTIES UNITY_BUILD ON)
endif()

if(KILN_SHARED)
  add_library(kiln SHARED $<TARGET_OBJECTS:kiln_internal>)
  target_compile_definitions(kiln PUBLIC KILN_SHARED)
  target_compile_definitions(kiln_internal PUBLIC KILN_SHARED KILN_BUILDING)
  # MSVC warns of every standard type within an exported class, which is safe with one compiler and runtime.
  foreach(target kiln kiln_internal)
    target_compile_options(${target} PUBLIC "$<$<CXX_COMPILER_ID:MSVC>:/wd4251;/wd4275>")
  endforeach()
  # Compatibility is at source level, so each minor version has its own binary interface.
  set_target_properties(kiln PROPERTIES VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(WIN32)
    set_target_properties(kiln PROPERTIES PREFIX "") # kiln.dll, whichever compiler made it
  elseif(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    target_link_options(kiln PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
  endif()
else()
  add_library(kiln STATIC $<TARGET_OBJECTS:kiln_internal>)
endif()
add_library(kiln::kiln ALIAS kiln)
set_target_properties(kiln PROPERTIES LINKER_LANGUAGE CXX)
target_compile_features(kiln PUBLIC cxx_std_20)
target_include_directories(kiln PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(kiln PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(MSVC)
  target_link_libraries(kiln_internal PUBLIC kiln_cufilt)
  target_link_libraries(kiln PRIVATE kiln_cufilt)
endif()

if(KILN_BUILD_TOOL)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json 3.10 REQUIRED)
  file(GLOB tool_sources CONFIGURE_DEPENDS cli/*.cpp)
  add_executable(kiln_tool ${tool_sources})
  kiln_set_warnings(kiln_tool)
  target_link_libraries(kiln_tool PRIVATE kiln_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
  # On Windows, the files that come with it would otherwise overwrite those of kiln.dll.
  set_target_properties(kiln_tool PROPERTIES OUTPUT_NAME kiln EXPORT_NAME tool ARCHIVE_OUTPUT_NAME kiln_tool
                                             PDB_NAME kiln_tool)
  add_executable(kiln::tool ALIAS kiln_tool)
endif()
