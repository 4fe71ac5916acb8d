tenon_add_test(cli LINK tenon_test_models)
add_dependencies(test_cli tenon_cli)
target_compile_definitions(test_cli PRIVATE TENON_TOOL="$<TARGET_FILE:tenon_cli>")
