# Makes private copies of an environment's libraries.
#
# The environment's own lib folder must stay off every search path: it holds a second libstdc++,
# and its libgomp.so.1 is LLVM's OpenMP runtime. The copies use the system's instead, and libfoo.so
# becomes libtenon-foo.so so that the loader never takes it for a host program's libfoo.so.

include_guard()
include(dependencies/Environment)

# Sets `result` to the private name of the library with the given soname.
function(tenon_private_name result soname)
  string(REGEX REPLACE "^lib" "libtenon-" name "${soname}")
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

# Builds the library that stands in for a newer libstdc++; cxxabi_shim.cpp explains it.
function(tenon_build_shim output)
  set(versions "CXXABI_1.3.15 { global: __cxa_call_terminate; local: *; };\n")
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
  tenon_run("${patchelf}" --force-rpath --set-rpath "$ORIGIN" "${runtime}/${name}")
  file(WRITE "${runtime}/needs/${name}" "${private_needs}")
endfunction()

# Sets `result` to a folder beside `environment` with the copies of every library that Tenon links.
function(tenon_stage_libraries result environment)
  file(SHA256 "${CMAKE_CURRENT_FUNCTION_LIST_FILE}" recipe)
  file(SHA256 "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cxxabi_shim.cpp" shim)
  string(SHA256 key "${recipe}${shim}")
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
  foreach(library IN ITEMS dnnl openblas hwy onnx jpeg turbojpeg png16 gmock_main rapidcheck
                           benchmark_main)
    execute_process(
      COMMAND "${environment}/bin/patchelf" --print-soname "${environment}/lib/lib${library}.so"
      OUTPUT_VARIABLE soname OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    tenon_stage_library("${environment}" "${runtime}" ${soname})
  endforeach()
  file(TOUCH "${runtime}/complete")
endfunction()
