# Each folder here holds programs written against one release, and files that it stored. They are
# never edited: when one fails, the library has broken its promise.

# VERSION.sha256 lists a folder's files as they were released.
file(GLOB manifests CONFIGURE_DEPENDS *.sha256)
add_test(NAME released.unedited COMMAND sha256sum --check --quiet ${manifests}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")

if(NOT TARGET tenon::onnx)
  return()
endif()

# A later warning is no break.
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS -O0 -w)
set(files "${CMAKE_CURRENT_SOURCE_DIR}/0.1/files")

file(GLOB sources CONFIGURE_DEPENDS 0.1/cpp/*.cpp)
add_executable(released_0_1_cpp ${sources})
set_target_properties(released_0_1_cpp PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(released_0_1_cpp PRIVATE tenon::tenon tenon::onnx)
add_test(NAME released.0.1.cpp COMMAND released_0_1_cpp "${files}" scratch)
add_test(NAME released.0.1.environment COMMAND released_0_1_cpp "${files}" scratch environment)
set_property(TEST released.0.1.environment PROPERTY ENVIRONMENT
  TENON_BACKEND=native TENON_CHECK=1 TENON_LOG=dispatch TENON_CACHE_BYTES=1234567
  OMP_NUM_THREADS=1 ONEDNN_MAX_CPU_ISA=SSE41)

if(TARGET tenon::c)
  enable_language(C)
  add_executable(released_0_1_c 0.1/c/main.c)
  set_target_properties(released_0_1_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_link_libraries(released_0_1_c PRIVATE tenon::c m)
  if(CMAKE_C_FLAGS MATCHES "-fsanitize=")
    # Only the C++ driver links the parts of a sanitizer's runtime that the library calls.
    set_target_properties(released_0_1_c PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  add_test(NAME released.0.1.c COMMAND released_0_1_c "${files}")
  if(BUILD_SHARED_LIBS)
    # It is the binary of that day only if it asks for the library by the same name.
    add_test(NAME released.0.1.soname COMMAND "${CMAKE_READELF}" -d "$<TARGET_FILE:released_0_1_c>")
    set_property(TEST released.0.1.soname PROPERTY
      PASS_REGULAR_EXPRESSION "\\[libtenon_c\\.so\\.1\\]")
  endif()
endif()

if(NOT TARGET Python::Interpreter)
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
endif()

if(TARGET tenon_cli)
  add_test(NAME released.0.1.tool COMMAND Python::Interpreter
    "${CMAKE_CURRENT_SOURCE_DIR}/0.1/tool/commands.py" "$<TARGET_FILE:tenon_cli>")
endif()

if(TARGET tenon_python)
  foreach(program operators package)
    add_test(NAME released.0.1.python.${program}
      COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/0.1/python/${program}.py")
    set_property(TEST released.0.1.python.${program} PROPERTY
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python")
  endforeach()
endif()
