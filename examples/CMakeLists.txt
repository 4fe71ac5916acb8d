# The examples spend their time in the library, and compile much faster unoptimised.
add_compile_options(-O0)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS imagenet_classes.txt)
file(READ imagenet_classes.txt classes)
file(CONFIGURE OUTPUT imagenet_classes.hpp @ONLY CONTENT [[
#pragma once
namespace examples {
inline constexpr const char* imagenet_classes = R"(@classes@)";
}
]])

add_executable(resnet50 resnet50.cpp photo.cpp)
target_include_directories(resnet50 SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(resnet50 PRIVATE
  tenon::tenon tenon_deps::cli11 tenon_deps::jpeg tenon_deps::png)

add_executable(train_resnet train_resnet.cpp)
target_link_libraries(train_resnet PRIVATE tenon::tenon tenon_deps::cli11)

add_executable(generate generate.cpp)
target_link_libraries(generate PRIVATE tenon::decoder tenon_deps::cli11)

add_library(training_run STATIC training_run.cpp)
target_link_libraries(training_run PUBLIC tenon::tenon tenon_deps::cli11)

add_executable(train_gpt train_gpt.cpp)
target_link_libraries(train_gpt PRIVATE training_run)

if(TARGET tenon::mpi)
  target_link_libraries(training_run PUBLIC tenon::mpi)
  target_compile_definitions(training_run PUBLIC EXAMPLES_WITH_MPI)
  add_executable(data_parallel data_parallel.cpp)
  target_link_libraries(data_parallel PRIVATE tenon::mpi)
endif()

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  add_library(fashion_training STATIC fashion_training.cpp idx.cpp)
  target_link_libraries(fashion_training PUBLIC training_run PRIVATE ZLIB::ZLIB)
  add_executable(fashion_mnist fashion_mnist.cpp)
  target_link_libraries(fashion_mnist PRIVATE fashion_training)
  if(TARGET tenon::onnx)
    add_executable(fine_tune_resnet fine_tune_resnet.cpp)
    target_link_libraries(fine_tune_resnet PRIVATE fashion_training tenon::onnx)
  endif()
else()
  message(STATUS "Tenon: leaving out the Fashion-MNIST examples, which need zlib's headers")
endif()

if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(demo COMMAND resnet50 USES_TERMINAL)
endif()
if(TENON_BUILD_TESTS)
  add_test(NAME examples.resnet50 COMMAND resnet50 --size 32 --runs 1)
endif()

if(TARGET tenon::c)
  add_subdirectory(c)
endif()
