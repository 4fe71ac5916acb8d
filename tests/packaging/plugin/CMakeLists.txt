cmake_minimum_required(VERSION 3.25)
project(plugin LANGUAGES CXX)

find_package(tenon CONFIG REQUIRED)

add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE tenon::tenon)
if(TARGET tenon::onnx)
  # Loading the importer's libraries is part of the test, though nothing calls them.
  target_link_libraries(plugin PRIVATE -Wl,--no-as-needed tenon::onnx)
endif()

add_executable(host host.cpp)
target_compile_features(host PRIVATE cxx_std_20)
target_link_libraries(host PRIVATE -l:libgomp.so.1 ${CMAKE_DL_LIBS})
