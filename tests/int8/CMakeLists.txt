tenon_add_test(int8)

if(CMAKE_CROSSCOMPILING)
  # The preset's CPU has no dot products. The first of these has dotprod, and the second i8mm too.
  set(dotprod neoverse-n1)
  set(i8mm max,sve=off,sme=off,pauth=off)
  foreach(dots IN ITEMS dotprod i8mm)
    add_test(NAME int8.${dots} COMMAND test_int8 --gtest_brief=1)
    add_test(NAME blocks.${dots} COMMAND test_ops --gtest_brief=1 --gtest_filter=*Agrees*/block_linear
      WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    set_property(TEST int8.${dots} blocks.${dots} PROPERTY ENVIRONMENT QEMU_CPU=${${dots}})
  endforeach()
  return()
endif()

# Without VNNI, the obvious instruction for bytes saturates.
foreach(cap SSE41 AVX2 AVX512_CORE)
  add_test(NAME int8.${cap} COMMAND test_int8 --gtest_brief=1)
  set_property(TEST int8.${cap} PROPERTY
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=${cap})
endforeach()
