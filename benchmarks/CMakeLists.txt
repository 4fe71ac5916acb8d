# Each <name>_benchmark.cpp is the Google Benchmark program benchmark_<name>. One with "onednn" in
# its name may call oneDNN itself, and is left out of a build without.
file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cpp)
foreach(source IN LISTS sources)
  string(REGEX REPLACE ".*/(.*)_benchmark.cpp" "benchmark_\\1" target "${source}")
  set(libraries tenon::tenon tenon_deps::benchmark_main tenon_deps::openmp)
  if(target MATCHES "onednn")
    if(NOT TENON_WITH_ONEDNN)
      continue()
    endif()
    list(APPEND libraries tenon_deps::onednn)
  endif()
  add_executable(${target} "${source}")
  target_include_directories(${target} PRIVATE
    "${PROJECT_SOURCE_DIR}/examples" "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${target} PRIVATE ${libraries})
endforeach()

if(TARGET tenon::mpi)
  add_executable(benchmark_mpi_scaling mpi_scaling.cpp)
  target_include_directories(benchmark_mpi_scaling PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  target_compile_options(benchmark_mpi_scaling PRIVATE -O0)
  target_link_libraries(benchmark_mpi_scaling PRIVATE tenon::mpi tenon_deps::cli11)
endif()
