enable_language(C)

# The warnings of the other folders are those of C++.
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS
  -Wall -Wextra -Wpedantic -Wstrict-prototypes "$<$<BOOL:${TENON_WERROR}>:-Werror>")

foreach(program IN ITEMS from_c train_from_c)
  add_executable(${program} ${program}.c)
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_link_libraries(${program} PRIVATE tenon::c)
  if(CMAKE_C_FLAGS MATCHES "-fsanitize=")
    # Only the C++ driver links the parts of a sanitizer's runtime that the library calls.
    set_target_properties(${program} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endforeach()
