# The dependencies as the packages in third_party/packages.txt provide them.

include(dependencies/Environment)
include(dependencies/Staging)

# Defines tenon_deps::<name> on the headers in `environment` and the libraries in `runtime`.
function(tenon_add_pinned name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;DEFINE;LICENCES")
  set(files "")
  foreach(library IN LISTS arg_LIBRARIES)
    file(GLOB matches "${runtime}/libtenon-${library}.so*")
    list(APPEND files ${matches})
  endforeach()
  list(TRANSFORM arg_LICENCES PREPEND "${environment}/share/licenses/")
  tenon_add_dependency(${name}
    INCLUDE "${environment}/include" DEFINE ${arg_DEFINE} LINK ${files} LICENCES ${arg_LICENCES})
  set(symbols "${environment}/include/tenon_${name}_symbols.h")
  if(EXISTS "${symbols}")
    target_compile_options(tenon_deps::${name} INTERFACE "SHELL:-include \"${symbols}\"")
  endif()
endfunction()

# Sets `result` to a staged library and all the staged ones that it needs; to nothing for any other.
function(tenon_staged_closure result file)
  cmake_path(GET file PARENT_PATH runtime)
  cmake_path(GET file FILENAME pending)
  set(closure "")
  while(pending)
    list(POP_FRONT pending name)
    if(EXISTS "${runtime}/needs/${name}" AND NOT "${runtime}/${name}" IN_LIST closure)
      list(APPEND closure "${runtime}/${name}")
      file(READ "${runtime}/needs/${name}" needs)
      list(APPEND pending ${needs})
    endif()
  endwhile()
  set(${result} ${closure} PARENT_SCOPE)
endfunction()

# Fetches and stages the packages, unless that is done already, and defines their targets.
function(tenon_use_pinned_packages)
  tenon_create_environment(environment "${PROJECT_SOURCE_DIR}/third_party/packages.txt")
  tenon_stage_libraries(runtime "${environment}")

  tenon_add_pinned(threads LIBRARIES threads DEFINE TENON_OWN_THREADS)
  target_link_libraries(tenon_deps::openmp INTERFACE tenon_deps::threads)
  tenon_add_pinned(onednn LIBRARIES dnnl LICENCES onednn)
  if(NOT TARGET tenon_deps::blas)
    tenon_add_pinned(blas LIBRARIES openblas LICENCES libopenblas libgfortran)
  endif()
  tenon_add_pinned(highway LIBRARIES hwy DEFINE HWY_SHARED_DEFINE LICENCES libhwy)
  tenon_add_pinned(json LICENCES nlohmann_json)
  tenon_add_pinned(onnx LIBRARIES onnx protobuf absl_*
    DEFINE ONNX_NAMESPACE=onnx ONNX_ML=1 PROTOBUF_USE_DLLS
    LICENCES libonnx libprotobuf libabseil libzlib)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 15)
    target_include_directories(tenon_deps::onnx INTERFACE
      "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/old-clang")
  endif()
  get_directory_property(inherited COMPILE_OPTIONS)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" config)
  set(flags "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${config}} ${inherited}")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND flags MATCHES "-fsanitize=[a-z,]*undefined")
    target_compile_options(tenon_deps::onnx INTERFACE
      "-fsanitize-ignorelist=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/renamed_types.txt")
  endif()
  if(flags MATCHES "-fsanitize=[a-z,]*thread")
    target_compile_options(tenon_deps::onnx INTERFACE
      "SHELL:-include \"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/uninstrumented_protobuf.inc\"")
  endif()
  tenon_add_pinned(cli11 LICENCES cli11)
  tenon_add_pinned(dlpack LICENCES dlpack)
  tenon_add_pinned(jpeg LIBRARIES jpeg turbojpeg)
  tenon_add_pinned(png LIBRARIES png16)
  tenon_add_pinned(gtest LIBRARIES gmock gtest)
  tenon_add_pinned(gtest_main LIBRARIES gmock_main gmock gtest)
  tenon_add_pinned(rapidcheck LIBRARIES rapidcheck)
  tenon_add_pinned(benchmark LIBRARIES benchmark)
  tenon_add_pinned(benchmark_main LIBRARIES benchmark_main benchmark)
endfunction()
