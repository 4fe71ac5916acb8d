tenon_add_test(models)
target_include_directories(test_models PRIVATE "${PROJECT_SOURCE_DIR}/examples")
