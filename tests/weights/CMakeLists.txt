if(TARGET resnet50)
  add_test(NAME weights.resnet50
    COMMAND python3 -m pytest -q -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}/test_resnet50.py")
  set_tests_properties(weights.resnet50 PROPERTIES LABELS weights
    ENVIRONMENT "TENON_RESNET50=$<TARGET_FILE:resnet50>")
endif()

execute_process(COMMAND python3 -c
  "import importlib.util as u; exit(not (u.find_spec('torchvision') and u.find_spec('safetensors')))"
  RESULT_VARIABLE lacks_torch OUTPUT_QUIET ERROR_QUIET)
if(lacks_torch)
  message(STATUS "Tenon: leaving out the training comparison, which needs torchvision and safetensors")
elseif(TARGET train_resnet)
  add_test(NAME weights.resnet18_training COMMAND python3 -m pytest -q -p no:cacheprovider
    "${CMAKE_CURRENT_SOURCE_DIR}/test_resnet18_training.py")
  set_tests_properties(weights.resnet18_training PROPERTIES LABELS weights
    ENVIRONMENT "TENON_TRAIN_RESNET=$<TARGET_FILE:train_resnet>")
endif()

foreach(example fashion_mnist fine_tune_resnet train_gpt)
  if(NOT TARGET ${example} OR (example STREQUAL "fine_tune_resnet" AND lacks_torch))
    continue()
  endif()
  string(TOUPPER ${example} variable)
  add_test(NAME weights.${example} COMMAND python3 -B -m pytest -q -p no:cacheprovider
    "${CMAKE_CURRENT_SOURCE_DIR}/test_${example}.py")
  set_tests_properties(weights.${example} PROPERTIES LABELS weights
    ENVIRONMENT "TENON_${variable}=$<TARGET_FILE:${example}>;TENON_MPIRUN=${tenon_mpirun}")
endforeach()
