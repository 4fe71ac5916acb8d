tenon_add_test(precision)

# As on CPUs without bf16 instructions.
foreach(isa AVX2 AVX512_CORE)
  add_test(NAME precision.${isa} COMMAND test_precision --gtest_brief=1)
  set_tests_properties(precision.${isa} PROPERTIES
    ENVIRONMENT "ONEDNN_MAX_CPU_ISA=${isa}")
endforeach()
