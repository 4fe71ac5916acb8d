# Declares the libraries and programs that Tenon ships.

include(TenonInstall)

# Lists the source files below the given folders.
function(tenon_glob_sources result)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# tenon_join_sources(<list> <name>)
#
# Replaces a list of sources by one file that includes them all. Parsing the same headers again for
# each source would take most of the compiler's time. Sources that use Highway are included once per
# instruction set, as each would do on its own.
function(tenon_join_sources list name)
  list(LENGTH ${list} count)
  if(NOT TENON_JOIN_SOURCES OR count LESS 2)
    return()
  endif()
  set(joined "${CMAKE_CURRENT_BINARY_DIR}/joined/${name}.cpp")
  set(text "")
  set(per_target "")
  foreach(source IN LISTS ${list})
    cmake_path(ABSOLUTE_PATH source)
    file(STRINGS "${source}" uses_highway REGEX "^#include <hwy/foreach_target.h>")
    if(uses_highway)
      string(APPEND per_target "#include \"${source}\"\n")
    else()
      string(APPEND text "#include \"${source}\"\n")
    endif()
  endforeach()
  if(per_target)
    set(again "#undef HWY_TARGET_INCLUDE\n#define HWY_TARGET_INCLUDE \"${joined}\"\n")
    string(CONCAT text "${again}#include <hwy/foreach_target.h>\n"
      "#include \"backends/native/simd/baseline-inl.hpp\"\n${per_target}${again}"
      "#if HWY_ONCE\n${text}#endif\n")
  endif()
  file(CONFIGURE OUTPUT "${joined}" CONTENT "${text}" @ONLY)
  set(${list} "${joined}" PARENT_SCOPE)
endfunction()

# tenon_glob_joined(<result> <folder>...)
#
# Lists the sources below the folders, joined into one for each folder.
function(tenon_glob_joined result)
  set(all "")
  foreach(folder IN LISTS ARGN)
    tenon_glob_sources(sources ${folder})
    cmake_path(GET folder FILENAME name)
    tenon_join_sources(sources ${name})
    list(APPEND all ${sources})
  endforeach()
  set(${result} ${all} PARENT_SCOPE)
endfunction()

# tenon_add_library(<name> DESCRIPTION <text> [SOURCES <file>...] [PUBLIC <library>...]
#                   [PRIVATE <library or dependency>...])
#
# Defines and installs tenon_<name>, which users know as tenon::<name> and, in pkg-config, as
# tenon-<name>. SOURCES defaults to the .cpp files below the current folder. For example:
#
#   tenon_add_library(onnx DESCRIPTION "ONNX import" PUBLIC tenon::tenon PRIVATE tenon_deps::onnx)
function(tenon_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESCRIPTION" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    tenon_glob_joined(arg_SOURCES "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()
  string(REPLACE tenon_tenon tenon target tenon_${name})
  add_library(${target} ${arg_SOURCES})
  add_library(tenon::${name} ALIAS ${target})
  target_include_directories(${target}
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" PRIVATE "${PROJECT_SOURCE_DIR}/src")

  # The targets in tenon_deps exist only in this build; tenon_install_library stands in for them.
  list(TRANSFORM arg_PRIVATE REPLACE "^tenon_deps::.*" "$<BUILD_INTERFACE:\\0>"
    OUTPUT_VARIABLE private)
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${private})

  # Unloading would pull the code from under OpenMP's threads and their thread-local state.
  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
  target_link_options(${target} PRIVATE
    LINKER:-z,nodelete LINKER:--as-needed LINKER:--gc-sections
    "LINKER:--version-script=${exports}")
  # clang leaves a sanitizer's runtime for the program to bring.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} LINK_DEPENDS "${exports}" TENON_USES "${arg_PUBLIC};${arg_PRIVATE}"
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(TENON_INSTALL)
    tenon_install_library(${target} "${arg_DESCRIPTION}")
  endif()
endfunction()

# tenon_add_program(<target> OUTPUT_NAME <name> [SOURCES <file>...] LINK <library>...)
#
# Defines and installs a program. SOURCES defaults to the .cpp files below the current folder.
function(tenon_add_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OUTPUT_NAME" "SOURCES;LINK")
  if(NOT arg_SOURCES)
    tenon_glob_joined(arg_SOURCES "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()
  add_executable(${target} ${arg_SOURCES})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${target} PRIVATE ${arg_LINK})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_OUTPUT_NAME})
  if(TENON_INSTALL)
    tenon_install_binary(${target} "${CMAKE_INSTALL_BINDIR}")
  endif()
endfunction()
