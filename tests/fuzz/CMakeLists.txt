# Each target is fuzzed twice: briefly and from a fixed seed by test_fuzz, and by libFuzzer.

set(targets gguf npy safetensors tuning)
set(libraries tenon::tenon)
if(TARGET tenon::onnx)
  list(APPEND targets onnx)
  list(APPEND libraries tenon_test_models)
endif()

set(sources target.cpp targets/arrays.cpp targets/gguf.cpp targets/tuning.cpp)
if(TARGET tenon::onnx)
  list(APPEND sources targets/onnx.cpp targets/onnx_mutator.cpp)
endif()
tenon_join_sources(sources targets)
add_library(fuzz_targets OBJECT ${sources})
target_link_libraries(fuzz_targets PUBLIC tenon_test_support ${libraries})

tenon_add_test(fuzz SOURCES quick_test.cpp LINK fuzz_targets)

# Every build compiles this, so that it is linted and keeps working.
add_library(fuzzer_entry OBJECT fuzzer.cpp)
target_link_libraries(fuzzer_entry PRIVATE fuzz_targets)

if(NOT TENON_FUZZ)
  return()
endif()

add_executable(fuzzer $<TARGET_OBJECTS:fuzzer_entry>)
target_link_libraries(fuzzer PRIVATE fuzz_targets tenon_deps::openmp -fsanitize=fuzzer)

set(TENON_FUZZ_SECONDS 900 CACHE STRING "How long libFuzzer tries each target")
foreach(target IN LISTS targets)
  set(corpus "${CMAKE_CURRENT_BINARY_DIR}/corpus/${target}")
  file(MAKE_DIRECTORY "${corpus}")
  add_test(NAME fuzz.${target} COMMAND fuzzer --target=${target} "${corpus}"
    -max_total_time=${TENON_FUZZ_SECONDS} -max_len=8192 -timeout=60 -rss_limit_mb=4096
    -print_final_stats=1 -print_funcs=0 "-artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/${target}-"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(fuzz.${target} PROPERTIES LABELS libfuzzer)
endforeach()

if(TARGET tenon::onnx)
  add_test(NAME fuzz.onnx_seeds COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/onnx_seeds.py"
    "${CMAKE_CURRENT_BINARY_DIR}/corpus/onnx")
  set_tests_properties(fuzz.onnx_seeds PROPERTIES LABELS libfuzzer FIXTURES_SETUP onnx_seeds)
  set_tests_properties(fuzz.onnx PROPERTIES FIXTURES_REQUIRED onnx_seeds)
endif()
