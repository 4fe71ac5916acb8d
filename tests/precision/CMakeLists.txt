tenon_add_test(precision)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_test(NAME precision.forced COMMAND test_precision --gtest_brief=1)
  set_tests_properties(precision.forced PROPERTIES ENVIRONMENT TENON_FORCE_BF16=1)
  return()
endif()

# As on CPUs without bf16 instructions.
foreach(isa AVX2 AVX512_CORE)
  add_test(NAME precision.${isa} COMMAND test_precision --gtest_brief=1)
  set_tests_properties(precision.${isa} PROPERTIES
    ENVIRONMENT "ONEDNN_MAX_CPU_ISA=${isa}")
endforeach()

# Calls are lowered whatever the CPU has, so that every machine tests the rule and the pass.
foreach(isa DEFAULT AVX2)
  add_test(NAME precision.forced.${isa} COMMAND test_precision --gtest_brief=1)
  set_tests_properties(precision.forced.${isa} PROPERTIES
    ENVIRONMENT "TENON_FORCE_BF16=1;ONEDNN_MAX_CPU_ISA=${isa}")
endforeach()
