# Builds Tenon as a subproject, and fails if that changes how the parent's own code is built.

cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
enable_testing()

function(describe_settings result)
  set(settings "")
  foreach(name IN ITEMS BUILD_SHARED_LIBS BUILD_TESTING CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS
      CMAKE_CXX_FLAGS_RELEASE CMAKE_CXX_STANDARD CMAKE_CXX_COMPILER_LAUNCHER
      CMAKE_CXX_VISIBILITY_PRESET CMAKE_EXE_LINKER_FLAGS CMAKE_INSTALL_RPATH CMAKE_MAKE_PROGRAM
      CMAKE_MODULE_PATH CMAKE_POSITION_INDEPENDENT_CODE)
    string(APPEND settings "${name}=${${name}}\n")
  endforeach()
  foreach(name IN ITEMS COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${name})
    string(APPEND settings "${name}=${value}\n")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

include(FetchContent)
describe_settings(before)
FetchContent_Declare(tenon GIT_REPOSITORY "${REPOSITORY}" GIT_TAG "${COMMIT}")
FetchContent_MakeAvailable(tenon)
describe_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "Tenon changed the parent's settings from\n${before}to\n${after}")
endif()
foreach(name IN ITEMS COMPILE_DEFINITIONS COMPILE_OPTIONS LINK_OPTIONS)
  get_target_property(value tenon::tenon INTERFACE_${name})
  if(value)
    message(FATAL_ERROR "tenon::tenon forces ${value} on its users")
  endif()
endforeach()

add_executable(consumer ../consumer/main.cpp)
target_link_libraries(consumer PRIVATE tenon::tenon)
if(TARGET tenon::onnx)
  target_link_libraries(consumer PRIVATE tenon::onnx)
  target_compile_definitions(consumer PRIVATE WITH_ONNX)
endif()
