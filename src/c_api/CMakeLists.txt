add_compile_options("$<${tenon_optimised}:-O1>")

tenon_glob_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}")
if(TARGET tenon::onnx)
  list(FILTER sources EXCLUDE REGEX "/no_models\\.cpp$")
  set(libraries tenon::onnx tenon::tenon)
else()
  list(FILTER sources EXCLUDE REGEX "/(trainable_)?models\\.cpp$")
  set(libraries tenon::tenon)
endif()
tenon_join_sources(sources c_api)
tenon_add_library(c DESCRIPTION "Tenon's C interface"
  SOURCES ${sources} PRIVATE tenon::decoder ${libraries} tenon_deps::dlpack)
target_compile_definitions(tenon_c PRIVATE TENON_VERSION="${PROJECT_VERSION}")

# Its binary interface outlives the versions of the C++ libraries.
set_target_properties(tenon_c PROPERTIES SOVERSION 1)
