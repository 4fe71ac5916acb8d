# Defines a target tenon_deps::<name> for each dependency, from installed packages if the whole set
# is there and suitable, and otherwise from the pinned ones. The two are never mixed, because the
# headers of one would hide those of the other; only a CBLAS that the user chose joins either.

# tenon_add_dependency(<name> [INCLUDE <folder>...] [DEFINE <macro>...] [LINK <item>...]
#                      [LICENCES <folder>...])
function(tenon_add_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "INCLUDE;DEFINE;LINK;LICENCES")
  add_library(tenon_deps::${name} INTERFACE IMPORTED)
  target_include_directories(tenon_deps::${name} INTERFACE ${arg_INCLUDE})
  target_compile_definitions(tenon_deps::${name} INTERFACE ${arg_DEFINE})
  target_link_libraries(tenon_deps::${name} INTERFACE ${arg_LINK})
  set_property(TARGET tenon_deps::${name} PROPERTY TENON_LICENCES ${arg_LICENCES})
endfunction()

include(dependencies/Pinned)
include(dependencies/System)

# oneDNN and OpenBLAS are built against GNU's runtime, so Tenon uses it with any compiler. The pinned
# set adds Tenon's own threads, and then OpenMP only tells what the host is doing.
tenon_add_dependency(openmp LINK -l:libgomp.so.1 -pthread ${CMAKE_DL_LIBS})

if(NOT TENON_BLAS STREQUAL "openblas")
  tenon_use_chosen_blas()
endif()

set(objection "TENON_DEPENDENCIES is pinned")
if(NOT TENON_DEPENDENCIES STREQUAL "pinned")
  tenon_use_system_packages(objection)
endif()
if(NOT objection)
  message(STATUS "Tenon: using the installed dependencies")
elseif(TENON_DEPENDENCIES STREQUAL "system")
  message(FATAL_ERROR "Tenon cannot use the installed dependencies: ${objection}. Add their prefix "
    "to CMAKE_PREFIX_PATH, or pass -DTENON_DEPENDENCIES=pinned to have them fetched. "
    "docs/installing.md lists what is needed and what can be left out.")
else()
  message(STATUS "Tenon: using the pinned dependencies (${objection})")
  tenon_use_pinned_packages()
endif()

# Each vector loop is compiled once per instruction set. Those left out would add nothing it uses.
target_compile_definitions(tenon_deps::highway INTERFACE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR)")
