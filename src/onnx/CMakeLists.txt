# The importer's code runs once for each set of shapes, so it is built for size and compile time.
add_compile_options("$<${tenon_optimised}:-O1>" ${tenon_reader_coverage})
tenon_add_library(onnx DESCRIPTION "ONNX models for Tenon"
  PUBLIC tenon::tenon PRIVATE tenon_deps::onnx)
