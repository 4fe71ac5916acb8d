file(GLOB native_folders LIST_DIRECTORIES true CONFIGURE_DEPENDS backends/native/*)
list(FILTER native_folders EXCLUDE REGEX "\\.cpp$")
tenon_glob_joined(native_sources ${native_folders})
tenon_glob_joined(core_sources core)
tenon_glob_joined(builtin_sources builtin)
tenon_glob_joined(cold_sources ops functions compile io runtime/tuning)
tenon_glob_joined(other_sources runtime/dispatch runtime/observe runtime/operator autograd)
set_source_files_properties(${core_sources} PROPERTIES
  COMPILE_OPTIONS "$<${tenon_optimised}:-O3>;-fno-math-errno")
# Where a tile's loop starts within a cache line moves whole models by 5% on Zen 3.
set_source_files_properties(${native_sources} PROPERTIES COMPILE_OPTIONS
  "$<${tenon_optimised}:-O3>;-ffp-contract=fast;-fno-math-errno;-falign-loops=64")
# For SSE2 the other loops are built for size, which would cost these a fifth of their speed.
tenon_glob_joined(conv_sources backends/native/conv)
set_source_files_properties(${conv_sources} PROPERTIES COMPILE_DEFINITIONS TENON_FAST_BASELINE)
# These prepare calls or report on them, and the library must stay under 8 MB.
tenon_glob_joined(small_sources runtime/observe backends/onednn)
set_source_files_properties(${cold_sources} ${builtin_sources} ${small_sources} PROPERTIES
  COMPILE_OPTIONS "$<${tenon_optimised}:-Os>")
# A reference gives the same result whether or not the CPU can fuse a product with a sum.
set_property(SOURCE ${cold_sources} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  # With a check at every access, optimising their unrolled tiles takes minutes.
  set_property(SOURCE backends/native/conv/direct/routines.cpp backends/native/int8/loops.cpp
    backends/native/conv/winograd/routines.cpp APPEND PROPERTY COMPILE_OPTIONS -O0)
endif()
tenon_glob_joined(reader_sources io runtime/tuning)
set_property(SOURCE ${cold_sources} APPEND PROPERTY COMPILE_OPTIONS ${tenon_branch_coverage})
set_property(SOURCE ${reader_sources} APPEND PROPERTY COMPILE_OPTIONS ${tenon_reader_coverage})
set_source_files_properties(${builtin_sources} PROPERTIES COMPILE_DEFINITIONS
  "TENON_WITH_ONEDNN=$<BOOL:${TENON_WITH_ONEDNN}>;TENON_VERSION=\"${PROJECT_VERSION}\"")

# The library's code with its internals in reach, for the library itself and for tests/internal.
add_library(tenon_objects OBJECT backends/native/backend.cpp
  ${native_sources} ${core_sources} ${other_sources} ${cold_sources} ${builtin_sources})
target_include_directories(tenon_objects PUBLIC
  "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
target_compile_options(tenon_objects PRIVATE -fno-semantic-interposition
  # Cold halves of functions would each need an entry of their own in the unwinding tables.
  "$<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition>")

set(dependencies tenon_deps::blas tenon_deps::highway tenon_deps::json tenon_deps::openmp)
if(TENON_WITH_ONEDNN)
  tenon_glob_joined(onednn_sources backends/onednn)
  target_sources(tenon_objects PRIVATE ${onednn_sources})
  list(APPEND dependencies tenon_deps::onednn)
endif()
target_link_libraries(tenon_objects PUBLIC ${dependencies})

tenon_add_library(tenon DESCRIPTION "${PROJECT_DESCRIPTION}"
  SOURCES $<TARGET_OBJECTS:tenon_objects> PRIVATE ${dependencies})
target_compile_features(tenon PUBLIC cxx_std_20)
