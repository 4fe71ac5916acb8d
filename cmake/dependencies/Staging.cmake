# Makes private copies of an environment's libraries.
#
# The environment's own lib folder must stay off every search path: it holds a second libstdc++,
# and its libgomp.so.1 is LLVM's OpenMP runtime. The copies use the system's instead, and libfoo.so
# becomes libtenon-foo.so so that the loader never takes it for a host program's libfoo.so.
# Their symbols get private names too, since the loader would bind a call to the first library of
# the process that has its name.

include_guard()
include(dependencies/Environment)

# Sets `result` to the private name of the library with the given soname.
function(tenon_private_name result soname)
  string(REGEX REPLACE "^lib" "libtenon-" name "${soname}")
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

# The copies ask the shim for this version in place of CXXABI_1.3.15, which auditwheel would take for
# a demand on the system. The two have one length and one ELF hash, so only the text has to change.
set(tenon_shim_version DHXABI_1.3.15 CACHE INTERNAL "")

# Builds the library that stands in for a newer libstdc++; cxxabi_shim.cpp explains it.
function(tenon_build_shim output)
  set(versions "${tenon_shim_version} { global: __cxa_call_terminate; local: *; };\n")
  string(APPEND versions "CXXABI_1.3 {};\nGLIBCXX_3.4 {};\n")
  foreach(number RANGE 1 13)
    string(APPEND versions "CXXABI_1.3.${number} {};\n")
  endforeach()
  foreach(number RANGE 1 30)
    string(APPEND versions "GLIBCXX_3.4.${number} {};\n")
  endforeach()
  file(WRITE "${output}.map" "${versions}")
  cmake_path(GET output FILENAME soname)
  tenon_run("${CMAKE_CXX_COMPILER}" -shared -fPIC -O2 -o "${output}"
    "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cxxabi_shim.cpp"
    "-Wl,-soname,${soname}" "-Wl,--version-script=${output}.map")
  file(REMOVE "${output}.map")
endfunction()

# Builds the threads that Tenon and its oneDNN share. Like OpenMP's, they are a library of their own,
# so that every copy of Tenon in a process, static ones too, finds the same.
function(tenon_build_threads output)
  set(sources "${PROJECT_SOURCE_DIR}/src")
  cmake_path(GET output FILENAME soname)
  tenon_run("${CMAKE_CXX_COMPILER}" -std=c++20 -shared -fPIC -O2 "-I${sources}" -o "${output}"
    "${sources}/threads/team.cpp" -l:libgomp.so.1 -pthread -Wl,-z,nodelete "-Wl,-soname,${soname}"
    "-Wl,-rpath,$ORIGIN"
    "-Wl,--version-script=${sources}/threads/exports.map")
endfunction()

# Writes `map`, which gives a private name to each symbol of the libraries that Tenon ships, and for
# each dependency a header that makes the compiler use those names.
function(tenon_choose_private_symbols environment map)
  set(libraries dnnl openblas gfortran quadmath hwy onnx protobuf absl_* utf8_* z)
  list(TRANSFORM libraries REPLACE ".+" "${environment}/lib/lib\\0.so*")
  file(GLOB files ${libraries})
  execute_process(
    COMMAND "${CMAKE_NM}" -D --defined-only --just-symbols --without-symbol-versions ${files}
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" symbols "${symbols}")
  list(REMOVE_DUPLICATES symbols)
  list(FILTER symbols EXCLUDE REGEX "^(_init|_fini|_end|_edata|__bss_start|[A-Z]+_[0-9.]+)$")

  # A C++ name changes with its namespace. The standard library's templates keep theirs.
  set(namespaces "6google|4absl|4onnx|3hwy")
  set(scoped "${symbols}")
  list(FILTER scoped INCLUDE REGEX "^_Z.*(${namespaces})")
  list(FILTER symbols EXCLUDE REGEX "^_Z.*(${namespaces})|^_Z(GV|T[ISV])?Z?N?K?(S[a-z]|9__gnu_cxx)")
  set(renamed "${scoped}")
  foreach(namespace IN ITEMS google absl onnx hwy)
    string(LENGTH ${namespace} old_length)
    string(LENGTH tenon_${namespace} new_length)
    string(REPLACE ${old_length}${namespace} ${new_length}tenon_${namespace} renamed "${renamed}")
  endforeach()
  list(TRANSFORM symbols REPLACE ".+" "\\0 tenon_own_\\0\n" OUTPUT_VARIABLE lines)
  file(WRITE "${map}" ${lines})
  foreach(old new IN ZIP_LISTS scoped renamed)
    file(APPEND "${map}" "${old} ${new}\n")
  endforeach()

  set(onednn_functions "^dnnl_")
  set(blas_functions "^(cblas_|openblas_|blas_memory_|[sd](getr[fs]|potrf|geqrf|orgqr|syevd|gesdd)_$)")
  set(onnx_functions "^Absl")
  set(highway_functions "^hwy_")
  # Only its headers use this one, but a static link would merge their inline functions.
  set(onednn_namespaces dnnl)
  set(onnx_namespaces google absl onnx)
  set(highway_namespaces hwy)
  foreach(name IN ITEMS onednn blas onnx highway)
    set(functions "${symbols}")
    list(FILTER functions INCLUDE REGEX "${${name}_functions}")
    list(TRANSFORM functions REPLACE ".+" "#pragma redefine_extname \\0 tenon_own_\\0\n")
    set(macros ${${name}_namespaces})
    list(TRANSFORM macros REPLACE ".+" "#define \\0 tenon_\\0\n")
    string(CONCAT header ${functions} ${macros})
    file(CONFIGURE OUTPUT "${environment}/include/tenon_${name}_symbols.h" CONTENT "${header}" @ONLY)
  endforeach()
endfunction()

# Copies one library from `environment` to `runtime`, and with it those that it needs. They are
# listed in needs/<its private name>.
function(tenon_stage_library environment runtime soname)
  tenon_private_name(name ${soname})
  if(EXISTS "${runtime}/${name}")
    return()
  endif()
  set(patchelf "${environment}/bin/patchelf")
  file(REAL_PATH "${environment}/lib/${soname}" original)
  execute_process(COMMAND "${patchelf}" --print-needed "${original}"
    OUTPUT_VARIABLE needed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" needed "${needed}")

  set(replacements "")
  set(private_needs "")
  foreach(need IN LISTS needed)
    if(need MATCHES "^libstdc" AND soname MATCHES "^lib(dnnl|gtest|gmock)")
      set(private_need libtenon-cxxabi.so)
    elseif(need MATCHES "^libgomp" AND soname MATCHES "^libdnnl")
      set(private_need libtenon-threads.so)
    elseif(need MATCHES "^lib(stdc|gcc_s|gomp)" OR NOT EXISTS "${environment}/lib/${need}")
      continue()
    else()
      tenon_stage_library("${environment}" "${runtime}" ${need})
      tenon_private_name(private_need ${need})
    endif()
    list(APPEND replacements --replace-needed ${need} ${private_need})
    list(APPEND private_needs ${private_need})
  endforeach()

  tenon_run("${patchelf}" --set-soname ${name} ${replacements}
    --output "${runtime}/${name}" "${original}")
  tenon_run("${patchelf}" --rename-dynamic-symbols "${runtime}/symbols" "${runtime}/${name}")
  if(libtenon-cxxabi.so IN_LIST private_needs)
    tenon_run("${CMAKE_COMMAND}" -E env LC_ALL=C
      sed -i "s/CXXABI_1[.]3[.]15/${tenon_shim_version}/" "${runtime}/${name}")
  endif()
  if(libtenon-threads.so IN_LIST private_needs)
    tenon_run("${patchelf}" --rename-dynamic-symbols "${runtime}/threads" "${runtime}/${name}")
  endif()
  tenon_run("${patchelf}" --force-rpath --set-rpath "$ORIGIN" "${runtime}/${name}")
  file(WRITE "${runtime}/needs/${name}" "${private_needs}")
endfunction()

# Sets `result` to a folder beside `environment` with the copies of every library that Tenon links.
function(tenon_stage_libraries result environment)
  file(GLOB recipe "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cxxabi_shim.cpp" "${PROJECT_SOURCE_DIR}/src/threads/*"
    "${PROJECT_SOURCE_DIR}/src/core/platform/float_mode.hpp")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipe})
  set(key "")
  foreach(file IN LISTS recipe)
    file(SHA256 "${file}" hash)
    string(SHA256 key "${key}${hash}")
  endforeach()
  string(SUBSTRING ${key} 0 8 key)
  set(runtime "${environment}-runtime-${key}")
  set(${result} "${runtime}" PARENT_SCOPE)

  file(LOCK "${runtime}.lock" GUARD FUNCTION)
  if(EXISTS "${runtime}/complete")
    return()
  endif()
  message(STATUS "Tenon: making private copies of the libraries")
  file(REMOVE_RECURSE "${runtime}")
  file(WRITE "${runtime}/needs/libtenon-cxxabi.so" "")
  tenon_build_shim("${runtime}/libtenon-cxxabi.so")
  file(WRITE "${runtime}/needs/libtenon-threads.so" "")
  tenon_build_threads("${runtime}/libtenon-threads.so")
  file(STRINGS "${PROJECT_SOURCE_DIR}/src/threads/entry_points.hpp" entries REGEX " tenon_(GOMP|omp)")
  string(REGEX MATCHALL "tenon_[A-Za-z_]+" entries "${entries}")
  list(TRANSFORM entries REPLACE "tenon_(.+)" "\\1 \\0\n")
  file(WRITE "${runtime}/threads" ${entries})
  tenon_choose_private_symbols("${environment}" "${runtime}/symbols")
  foreach(library IN ITEMS dnnl openblas hwy onnx miniz jpeg turbojpeg png16 gmock_main
                           rapidcheck benchmark_main)
    execute_process(
      COMMAND "${environment}/bin/patchelf" --print-soname "${environment}/lib/lib${library}.so"
      OUTPUT_VARIABLE soname OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    tenon_stage_library("${environment}" "${runtime}" ${soname})
  endforeach()
  file(TOUCH "${runtime}/complete")
endfunction()
