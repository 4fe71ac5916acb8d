# The target tenon_python makes the package in this folder's build folder, ready for PYTHONPATH.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT} GLOBAL)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3 CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "TENON_BUILD_PYTHON needs nanobind 3: ${Python_EXECUTABLE} -m pip install "
    "nanobind numpy")
endif()

set(package "${CMAKE_CURRENT_BINARY_DIR}/tenon")
file(GLOB modules CONFIGURE_DEPENDS tenon/*.py tenon/*.pyi tenon/py.typed)
list(FILTER modules EXCLUDE REGEX "/ops\\.py$")
file(MAKE_DIRECTORY "${package}")
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK "${module}" "${package}/${name}" SYMBOLIC)
endforeach()

file(GLOB headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/tenon/ops/*.hpp")
file(GLOB generator CONFIGURE_DEPENDS generator/*.py)
add_custom_command(OUTPUT operators.cpp "${package}/ops.py"
  COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/generator/generate.py"
    --cpp operators.cpp --python "${package}/ops.py"
  DEPENDS ${headers} ${generator} VERBATIM)

# The binding only converts arguments, so it is built for size and compile time.
add_compile_options("$<${tenon_optimised}:-Os>")
tenon_glob_sources(sources src)
if(NOT TARGET tenon::onnx)
  list(FILTER sources EXCLUDE REGEX "/model\\.cpp$")
endif()
tenon_join_sources(sources binding)
# nanobind takes the stable ABI where it was asked for above, which is in a wheel from Python 3.12 on.
nanobind_add_module(tenon_python STABLE_ABI NB_DOMAIN tenon NB_SUPPRESS_WARNINGS PROTECT_STACK
  ${sources} "${CMAKE_CURRENT_BINARY_DIR}/operators.cpp")
get_target_property(nanobind_library tenon_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
target_include_directories(tenon_python PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tenon_python PRIVATE
  tenon::tenon tenon::decoder $<TARGET_NAME_IF_EXISTS:tenon::onnx> tenon_deps::dlpack)
target_compile_definitions(tenon_python PRIVATE "TENON_WITH_ONNX=$<TARGET_EXISTS:tenon::onnx>")
set_target_properties(tenon_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "$<1:${package}>")

# In a wheel the package's folder is the prefix, with the libraries and the tool inside it.
if(SKBUILD)
  tenon_install_binary(tenon_python .)
  install(FILES ${modules} "${package}/ops.py" DESTINATION . COMPONENT tenon_runtime)
endif()
