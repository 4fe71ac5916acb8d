cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(tenon 0.1 CONFIG REQUIRED OPTIONAL_COMPONENTS onnx)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE tenon::tenon)
if(tenon_onnx_FOUND)
  target_link_libraries(consumer PRIVATE tenon::onnx)
  target_compile_definitions(consumer PRIVATE WITH_ONNX)
endif()
