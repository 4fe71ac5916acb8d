# The tool spends its time in the libraries, so it is built for compile time.
add_compile_options(-O0)
tenon_add_program(tenon_cli OUTPUT_NAME tenon
  LINK tenon::onnx tenon::decoder tenon_deps::cli11 tenon_deps::json tenon_deps::miniz)
