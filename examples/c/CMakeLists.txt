enable_language(C)

# The warnings of the other folders are those of C++.
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS
  -Wall -Wextra -Wpedantic -Wstrict-prototypes "$<$<BOOL:${TENON_WERROR}>:-Werror>")

add_executable(from_c from_c.c)
set_target_properties(from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(from_c PRIVATE tenon::c)
