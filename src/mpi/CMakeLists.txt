set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Tenon uses the C interface of MPI")
find_package(MPI 3.0 COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(FATAL_ERROR "TENON_WITH_MPI needs an MPI library, such as Debian's libopenmpi-dev or "
    "conda-forge's openmpi. Install one, or name its prefix in MPI_HOME.")
endif()
tenon_add_dependency(mpi LINK MPI::MPI_CXX)

# Its time goes to the operators and to MPI, so it is built for size and compile time.
add_compile_options("$<${tenon_optimised}:-O1>")
tenon_add_library(mpi DESCRIPTION "Data-parallel training for Tenon"
  PUBLIC tenon::tenon PRIVATE tenon_deps::mpi)
