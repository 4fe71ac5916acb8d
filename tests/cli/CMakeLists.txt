tenon_add_test(cli LINK tenon::onnx tenon_deps::onnx)
target_sources(test_cli PRIVATE ../onnx/models.cpp)
add_dependencies(test_cli tenon_cli)
target_compile_definitions(test_cli PRIVATE TENON_TOOL="$<TARGET_FILE:tenon_cli>")
