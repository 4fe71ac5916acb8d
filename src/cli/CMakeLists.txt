# The tool spends its time in the libraries, so it is built for size and compile time.
add_compile_options("$<${tenon_optimised}:-O1>")
set_source_files_properties(arguments.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
tenon_add_program(tenon_cli OUTPUT_NAME tenon LINK tenon::onnx tenon_deps::cli11 tenon_deps::json)
