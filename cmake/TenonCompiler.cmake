# Language level, warnings and optimisation for Tenon's folders. A parent project sees none of it.

if(PROJECT_IS_TOP_LEVEL)
  get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(NOT is_multi_config AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER "")
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  include(ParallelMake)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(
  -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Woverloaded-virtual -Wimplicit-fallthrough
  -Wno-sign-compare -Wno-missing-field-initializers -Wno-psabi
  "$<$<BOOL:${TENON_WERROR}>:-Werror>")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 reports these inside std::string, std::vector and std::optional in correct code.
  add_compile_options(
    -Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds -Wno-stringop-overflow
    -Wno-stringop-overread)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND TENON_JOIN_SOURCES)
  # It takes a joined source for a header, which should not use an unnamed namespace.
  add_compile_options(-Wno-subobject-linkage)
endif()

# True also where a parent project names no build type, which must not give a slow Tenon.
set(tenon_optimised "$<NOT:$<CONFIG:Debug,MinSizeRel>>")

# -O3 pays only in the inner loops, which ask for it; elsewhere it costs compile time and size.
add_compile_options("$<${tenon_optimised}:-O2>")

# What libFuzzer steers by: the branches that ran and, in the readers of files, what they compared.
set(tenon_branch_coverage "$<$<BOOL:${TENON_FUZZ}>:-fsanitize-coverage=inline-8bit-counters,pc-table>")
set(tenon_reader_coverage
  "${tenon_branch_coverage}" "$<$<BOOL:${TENON_FUZZ}>:-fsanitize-coverage=trace-cmp>")
