# Each folder that holds *_test.cpp files becomes the GoogleTest program test_<folder>. A folder
# with a CMakeLists.txt describes itself instead, usually by calling tenon_add_test.

# Tests spend their time in the library, and compile much faster unoptimised.
add_compile_options(-O0)
include_directories("${CMAKE_CURRENT_SOURCE_DIR}")

# It links no Tenon itself, so that each program can choose the library or its objects.
file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "_test\\.cpp$")
if(support_sources)
  set(joined_support ${support_sources})
  tenon_join_sources(joined_support support)
  add_library(tenon_test_support STATIC ${joined_support})
  target_compile_options(tenon_test_support PRIVATE -O1)
  target_include_directories(tenon_test_support PRIVATE "${PROJECT_SOURCE_DIR}/include")
else()
  add_library(tenon_test_support INTERFACE)
endif()
target_link_libraries(tenon_test_support INTERFACE tenon_deps::gtest tenon_deps::json)
if(support_sources)
  target_link_libraries(tenon_test_support PRIVATE tenon_deps::gtest tenon_deps::json)
endif()

# What several programs share: the table of operators, and the builders of ONNX models.
tenon_glob_sources(table_sources ops/rows)
list(APPEND table_sources "${CMAKE_CURRENT_SOURCE_DIR}/ops/table.cpp")
list(APPEND support_sources ${table_sources} "${CMAKE_CURRENT_SOURCE_DIR}/onnx/models.cpp")
tenon_join_sources(table_sources table)
add_library(tenon_test_table OBJECT ${table_sources})
target_link_libraries(tenon_test_table PRIVATE tenon_test_support tenon::tenon)
if(TARGET tenon::onnx)
  add_library(tenon_test_models STATIC onnx/models.cpp)
  target_link_libraries(tenon_test_models PUBLIC tenon_test_support tenon::onnx tenon_deps::onnx)
endif()

# tenon_add_test(<folder> [SOURCES <file>...] [LINK <target>...] [LABELS <label>...])
#
# Builds test_<folder>, which runs in the root of the source tree. SOURCES defaults to those below
# tests/<folder>, and LINK to tenon::tenon. The label `weights` marks a test that downloads a model.
function(tenon_add_test folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK;LABELS")
  if(NOT arg_LINK)
    set(arg_LINK tenon::tenon)
  endif()
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp")
    list(REMOVE_ITEM arg_SOURCES ${support_sources} "")
  endif()
  tenon_join_sources(arg_SOURCES test_${folder})
  add_executable(test_${folder} ${arg_SOURCES})
  target_link_libraries(test_${folder} PRIVATE
    tenon_test_support ${arg_LINK} tenon_deps::gtest_main tenon_deps::rapidcheck
    tenon_deps::openmp)
  add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${folder} PROPERTIES LABELS "${arg_LABELS}")
endfunction()

file(GLOB_RECURSE folders RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
  *_test.cpp CMakeLists.txt)
list(FILTER folders INCLUDE REGEX "/")
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
if(NOT TENON_WITH_ONNX)
  list(REMOVE_ITEM folders onnx)
endif()
if(TENON_WITH_MPI)
  set(tenon_mpirun "${CMAKE_CURRENT_BINARY_DIR}/mpirun")
  configure_file(mpi/mpirun.in "${tenon_mpirun}" @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
else()
  list(REMOVE_ITEM folders mpi)
endif()
if(NOT TENON_BUILD_C_API)
  list(REMOVE_ITEM folders c_api)
endif()
if(NOT TENON_BUILD_CLI)
  list(REMOVE_ITEM folders cli)
endif()
foreach(folder IN LISTS folders)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  elseif(folder STREQUAL "ops")
    tenon_add_test(${folder} LINK tenon::tenon tenon_test_table)
  elseif(folder STREQUAL "internal")
    tenon_add_test(${folder} LINK tenon_objects)
  else()
    tenon_add_test(${folder})
  endif()
endforeach()
