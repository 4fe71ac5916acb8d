tenon_add_test(onnx LINK tenon::onnx tenon_deps::onnx)
