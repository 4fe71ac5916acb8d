# Creates a conda-forge environment from a list of packages.

include_guard()

# Runs a command quietly. If it fails, stops with its output.
function(tenon_run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(NOT status EQUAL 0)
    list(JOIN ARGN " " command)
    message(FATAL_ERROR "Setting up Tenon's dependencies failed (${status}); "
      "docs/installing.md lists the other ways to provide them.\n  ${command}\n${log}")
  endif()
endfunction()

# Installs the packages that follow `prefix` into it, with py-rattler where there is no conda.
function(tenon_install_packages prefix)
  find_program(conda NAMES micromamba mamba conda NO_CACHE)
  if(conda)
    message(STATUS "Tenon: fetching packages from conda-forge with ${conda}")
    tenon_run("${conda}" create --yes --quiet --prefix "${prefix}"
      --override-channels --channel conda-forge ${ARGN})
    return()
  endif()

  find_program(python NAMES python3 python NO_CACHE REQUIRED)
  message(STATUS "Tenon: fetching packages from conda-forge with py-rattler")
  tenon_run("${python}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/create_environment.py"
    "${prefix}" ${ARGN})
endfunction()

# Copies each package's licence texts out of the package cache, which may be cleaned later.
function(tenon_collect_licences prefix)
  file(GLOB records "${prefix}/conda-meta/*.json")
  foreach(record IN LISTS records)
    file(READ "${record}" json)
    string(JSON name GET "${json}" name)
    string(JSON unpacked GET "${json}" extracted_package_dir)
    if(EXISTS "${unpacked}/info/licenses")
      file(COPY "${unpacked}/info/licenses/" DESTINATION "${prefix}/share/licenses/${name}")
    endif()
  endforeach()
endfunction()

# Sets `result` to an environment in TENON_DEPENDENCY_DIR with the packages of `list_file`.
# Its name follows the list, and an attempt that was cut short is started again.
function(tenon_create_environment result list_file)
  file(STRINGS "${list_file}" packages REGEX "^[a-z]")
  string(SHA256 key "${packages}")
  string(SUBSTRING ${key} 0 12 key)
  set(prefix "${TENON_DEPENDENCY_DIR}/environment-${key}")
  set(${result} "${prefix}" PARENT_SCOPE)

  file(LOCK "${prefix}.lock" GUARD FUNCTION)
  if(NOT EXISTS "${prefix}/complete")
    file(REMOVE_RECURSE "${prefix}")
    tenon_install_packages("${prefix}" ${packages})
    tenon_collect_licences("${prefix}")
    file(TOUCH "${prefix}/complete")
  endif()
endfunction()
