if(TARGET resnet50)
  add_test(NAME weights.resnet50
    COMMAND python3 -m pytest -q -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}/test_resnet50.py")
  set_tests_properties(weights.resnet50 PROPERTIES LABELS weights
    ENVIRONMENT "TENON_RESNET50=$<TARGET_FILE:resnet50>;OMP_WAIT_POLICY=passive")
endif()
