# The tests make allocations fail and start OpenMP regions, and so need the internals.
tenon_add_test(embedding LINK tenon_objects)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Linking as C leaves out the sanitizer's operator new, which would clash with the one that fails
  # on demand. It still sees every malloc.
  enable_language(C)
  set_target_properties(test_embedding PROPERTIES LINKER_LANGUAGE C)
endif()
