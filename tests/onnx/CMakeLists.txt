tenon_add_test(onnx LINK tenon_test_models)
