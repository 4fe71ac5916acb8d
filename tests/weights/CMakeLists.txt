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

if(TARGET fashion_mnist)
  add_test(NAME weights.fashion_mnist COMMAND python3 -m pytest -q -p no:cacheprovider
    "${CMAKE_CURRENT_SOURCE_DIR}/test_fashion_mnist.py")
  set_tests_properties(weights.fashion_mnist PROPERTIES LABELS weights
    ENVIRONMENT "TENON_FASHION_MNIST=$<TARGET_FILE:fashion_mnist>")
endif()
