add_test(NAME docs.blocks COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_blocks" "${CMAKE_CXX_COMPILER}"
                                  "$<TARGET_FILE:kiln_tool>" "${PROJECT_SOURCE_DIR}")
add_test(NAME docs.planted_mistakes COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/plant_mistakes" "${CMAKE_CXX_COMPILER}"
                                            "$<TARGET_FILE:kiln_tool>")
set_tests_properties(docs.blocks docs.planted_mistakes PROPERTIES LABELS docs TIMEOUT 300)
