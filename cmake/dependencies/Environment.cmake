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

# Installs the packages that follow `prefix` into it, with nothing but Python.
function(tenon_install_with_rattler prefix)
  find_program(python_program NAMES python3 python NO_CACHE)
  if(NOT python_program)
    message(FATAL_ERROR "Fetching Tenon's dependencies takes micromamba, mamba, conda or Python, "
      "and none is on PATH; docs/installing.md lists the other ways to provide them.")
  endif()

  set(scratch "${prefix}-installer")
  file(REMOVE_RECURSE "${scratch}")
  execute_process(COMMAND "${python_program}" -m pip --version
    RESULT_VARIABLE pip_status OUTPUT_QUIET ERROR_QUIET)
  if(NOT pip_status EQUAL 0)
    tenon_run("${python_program}" -m venv "${scratch}/venv")
    set(python_program "${scratch}/venv/bin/python")
  endif()
  tenon_run("${python_program}" -m pip install --target "${scratch}/modules" py-rattler==0.30.0)
  tenon_run("${CMAKE_COMMAND}" -E env "PYTHONPATH=${scratch}/modules" "${python_program}"
    "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/create_environment.py" "${prefix}" ${ARGN})
  file(REMOVE_RECURSE "${scratch}")
endfunction()

# Installs the packages that follow `prefix` into it.
function(tenon_install_packages prefix)
  find_program(conda_program NAMES micromamba mamba conda NO_CACHE NO_DEFAULT_PATH PATHS ENV PATH)
  if(conda_program)
    message(STATUS "Tenon: fetching packages from conda-forge with ${conda_program}")
    tenon_run("${conda_program}" create --yes --quiet --prefix "${prefix}"
      --override-channels --channel conda-forge ${ARGN})
  else()
    message(STATUS "Tenon: fetching packages from conda-forge with py-rattler")
    tenon_install_with_rattler("${prefix}" ${ARGN})
  endif()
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
