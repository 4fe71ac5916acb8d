# Everything that can be chosen at configure time. docs/installing.md describes each choice.

include(CMakeDependentOption)

# Declares a setting that takes one of the given values, by default the first.
function(tenon_choice name description)
  set(${name} "${ARGV2}" CACHE STRING "${description}")
  set_property(CACHE ${name} PROPERTY STRINGS ${ARGN})
  if(NOT "${${name}}" IN_LIST ARGN)
    list(JOIN ARGN ", " choices)
    message(FATAL_ERROR "${name} is '${${name}}', but must be one of: ${choices}.")
  endif()
endfunction()

option(TENON_WITH_ONEDNN "Build the oneDNN backend" ON)
option(TENON_WITH_ONNX "Build the ONNX importer" ON)
option(TENON_WITH_MPI "Build tenon::mpi, for training on several processes" OFF)
option(TENON_BUILD_C_API "Build the C interface" ON)
cmake_dependent_option(TENON_BUILD_CLI "Build the command-line tool" ${PROJECT_IS_TOP_LEVEL}
  TENON_WITH_ONNX OFF)
option(TENON_BUILD_TESTS "Build the tests" OFF)
option(TENON_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TENON_BUILD_EXAMPLES "Build the examples" OFF)
option(TENON_BUILD_PYTHON "Build the Python module" OFF)
option(TENON_CARRY_LIBGOMP "Install the compiler's libgomp beside the pinned libraries" OFF)
option(TENON_FUZZ "Build the libFuzzer targets; needs clang and a sanitizer" OFF)
option(TENON_JOIN_SOURCES "Compile the sources of each folder as one, which is far quicker" ON)
option(TENON_WERROR "Treat compiler warnings as errors" OFF)
option(TENON_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})

# Shared unless asked otherwise, so that a process has one cache however many modules use Tenon.
# The variable is set for Tenon's folders only.
if(NOT DEFINED BUILD_SHARED_LIBS)
  set(BUILD_SHARED_LIBS ON)
endif()

tenon_choice(TENON_DEPENDENCIES "Where the dependencies come from" auto system pinned)
tenon_choice(TENON_BLAS "The CBLAS behind the native backend" openblas blis mkl generic)

if(DEFINED ENV{TENON_DEPENDENCY_DIR})
  set(dependency_dir "$ENV{TENON_DEPENDENCY_DIR}")
elseif(PROJECT_IS_TOP_LEVEL)
  set(dependency_dir "${PROJECT_SOURCE_DIR}/build/dependencies")
else()
  set(dependency_dir "${PROJECT_BINARY_DIR}/dependencies")
endif()
set(TENON_DEPENDENCY_DIR "${dependency_dir}" CACHE PATH
  "Where the pinned packages are kept; builds may share it")
