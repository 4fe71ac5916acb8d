# The decoder spends its time in the operators, so it is built for size and compile time.
add_compile_options("$<${tenon_optimised}:-O1>")
tenon_add_library(decoder DESCRIPTION "Language models for Tenon"
  PUBLIC tenon::tenon PRIVATE tenon_deps::json)
