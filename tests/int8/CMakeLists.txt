tenon_add_test(int8)

# Without VNNI, the obvious instruction for bytes saturates.
foreach(cap SSE41 AVX2 AVX512_CORE)
  add_test(NAME int8.${cap} COMMAND test_int8 --gtest_brief=1)
  set_property(TEST int8.${cap} PROPERTY
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=${cap})
endforeach()
