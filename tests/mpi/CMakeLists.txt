# test_mpi_ranks is one suite that every rank runs. test_mpi starts jobs that end badly, or in which
# the host has a say, and looks at them from outside.

tenon_glob_joined(rank_sources "${CMAKE_CURRENT_SOURCE_DIR}/ranks")
add_executable(test_mpi_ranks ${rank_sources})
target_link_libraries(test_mpi_ranks PRIVATE tenon_test_support tenon::mpi tenon_deps::gtest_main)
add_test(NAME mpi.alone COMMAND test_mpi_ranks --gtest_brief=1)
foreach(ranks 2 5)
  add_test(NAME mpi.${ranks}_ranks COMMAND "${tenon_mpirun}" -np ${ranks}
    $<TARGET_FILE:test_mpi_ranks> --gtest_brief=1)
endforeach()

find_package(MPI REQUIRED COMPONENTS CXX)
add_executable(mpi_job job.cpp)
target_link_libraries(mpi_job PRIVATE tenon::mpi MPI::MPI_CXX)

tenon_add_test(mpi SOURCES jobs_test.cpp)
add_dependencies(test_mpi mpi_job)
target_compile_definitions(test_mpi PRIVATE
  TENON_MPIRUN="${tenon_mpirun}" TENON_MPI_JOB="$<TARGET_FILE:mpi_job>")

if(TARGET data_parallel)
  add_dependencies(test_mpi data_parallel)
  target_compile_definitions(test_mpi PRIVATE TENON_MPI_EXAMPLE="$<TARGET_FILE:data_parallel>")
endif()
