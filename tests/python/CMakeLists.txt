# pytest suites, which import the package from the build folder.

if(NOT TARGET tenon_python)
  return()
endif()

# tenon_add_pytest(<name> <label or ""> <pytest argument>...)
function(tenon_add_pytest name label)
  add_test(NAME ${name} COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider ${ARGN}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set(environment
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python" ORT_DISABLE_TELEMETRY=1)
  if(TARGET tenon_cli)
    list(APPEND environment "TENON_TOOL=$<TARGET_FILE:tenon_cli>")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "${label}" ENVIRONMENT "${environment}")
endfunction()

tenon_add_pytest(python "" tests/python --ignore-glob "*/test_real_*.py")
tenon_add_pytest(python.manual "" tests/docs)
tenon_add_pytest(python.comparison "" benchmarks/models)
tenon_add_pytest(python.sweep "" benchmarks/calls)
tenon_add_pytest(python.training_comparison "" benchmarks/training)
tenon_add_pytest(python.real_weights weights tests/python/test_real_weights.py)
# The tools take minutes on SmolLM2, on one core, so it runs beside the other files.
tenon_add_pytest(python.real_files weights tests/python/test_real_files.py -k "not smollm2")
tenon_add_pytest(python.real_files.smollm2 weights tests/python/test_real_files.py -k smollm2)
set_tests_properties(python.real_files.smollm2 PROPERTIES COST 1000)
tenon_add_pytest(python.real_accuracy weights tests/python/test_real_accuracy.py)
tenon_add_pytest(python.real_decoder weights tests/python/test_real_decoder.py)
tenon_add_pytest(python.onnx_conformance "" tests/onnx/conformance)
tenon_add_pytest(python.onnx_nodes "" tests/onnx/nodes)
