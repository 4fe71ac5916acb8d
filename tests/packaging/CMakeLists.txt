# Each test is a function of cases.sh, which builds one of the outside projects in this folder.

function(tenon_add_packaging_test name)
  add_test(NAME packaging.${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/cases.sh" ${name})
  set(environment
    "TENON_SOURCE=${PROJECT_SOURCE_DIR}" "TENON_BUILD=${PROJECT_BINARY_DIR}"
    "TENON_DEPENDENCY_DIR=${TENON_DEPENDENCY_DIR}" "TENON_LIBDIR=${CMAKE_INSTALL_LIBDIR}"
    "CMAKE=${CMAKE_COMMAND}" "CPACK=${CMAKE_CPACK_COMMAND}" "CXX=${CMAKE_CXX_COMPILER}"
    "TENON_WERROR=${TENON_WERROR}" "TENON_CONFIG=$<CONFIG>")
  set(labels packaging ${ARGN})
  set_tests_properties(packaging.${name} PROPERTIES ENVIRONMENT "${environment}" LABELS "${labels}")
endfunction()

if(NOT TENON_INSTALL)
  return()
endif()

tenon_add_packaging_test(find_package)
tenon_add_packaging_test(pkg_config)
tenon_add_packaging_test(plugin)
tenon_add_packaging_test(missing_onednn)
tenon_add_packaging_test(warnings)
if(TARGET tenon_deps::threads AND TENON_BLAS STREQUAL "openblas")  # The pinned set.
  tenon_add_packaging_test(rival_libraries)
endif()
if(BUILD_SHARED_LIBS)
  tenon_add_packaging_test(exports)
endif()

# Too slow for every run: `cmake --workflow --preset packaging`.
tenon_add_packaging_test(archive rebuilds)
tenon_add_packaging_test(static rebuilds)
tenon_add_packaging_test(fetch_content rebuilds)
tenon_add_packaging_test(wheel rebuilds)
tenon_add_packaging_test(pip_install rebuilds)
