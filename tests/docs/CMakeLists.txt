# The manual's links, quotations and examples. tests/python runs the examples in Python.

if(NOT TARGET Python::Interpreter)
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
endif()

add_test(NAME docs.pages
  COMMAND "$<TARGET_FILE:Python::Interpreter>" -B "${CMAKE_CURRENT_SOURCE_DIR}/check_pages.py")

add_custom_target(operator_table
  COMMAND "${CMAKE_COMMAND}" -E env TENON_REWRITE_MANUAL=1
    "$<TARGET_FILE:test_ops>" --gtest_brief=1 --gtest_filter=Manual.*
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" VERBATIM)

if(NOT TARGET tenon::onnx OR NOT TARGET tenon::c)
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
add_custom_command(OUTPUT examples.cpp
  COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/extract.py" examples.cpp
  DEPENDS ${pages} extract.py pages.py setups.hpp VERBATIM)
# An example may name a result only to show its type, and may reuse a name. The warnings that Tenon's
# own code turns off are on, as they are for a user with -Wall -Wextra.
set_source_files_properties(examples.cpp PROPERTIES COMPILE_OPTIONS 
  "-Wno-unused;-Wno-shadow;-Wmissing-field-initializers;-Wsign-compare")

tenon_add_test(docs LINK tenon::onnx tenon::decoder tenon::c tenon_deps::onnx)
target_sources(test_docs PRIVATE examples.cpp ../onnx/models.cpp)
