set(TENON_DEPENDENCY_DIR "${PROJECT_SOURCE_DIR}/build/dependencies" CACHE PATH
  "Where the pinned packages are kept; builds may share it")

include(dependencies/Pinned)

# Defines the target tenon_deps::<name>.
function(tenon_add_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "INCLUDE;DEFINE;LINK")
  add_library(tenon_deps::${name} INTERFACE IMPORTED)
  target_include_directories(tenon_deps::${name} INTERFACE ${arg_INCLUDE})
  target_compile_definitions(tenon_deps::${name} INTERFACE ${arg_DEFINE})
  target_link_libraries(tenon_deps::${name} INTERFACE ${arg_LINK})
endfunction()

tenon_add_dependency(openmp LINK -l:libgomp.so.1 -pthread ${CMAKE_DL_LIBS})
tenon_use_pinned_packages()

# Each vector loop is compiled once per instruction set. Those left out would add nothing it uses.
target_compile_definitions(tenon_deps::highway INTERFACE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR)")
