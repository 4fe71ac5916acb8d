include("${CMAKE_CURRENT_LIST_DIR}/tenon-targets.cmake")

# Each library is a component, as in find_package(tenon CONFIG REQUIRED COMPONENTS onnx).
foreach(_tenon_component IN LISTS tenon_FIND_COMPONENTS)
  if(TARGET tenon::${_tenon_component})
    set(tenon_${_tenon_component}_FOUND TRUE)
  elseif(tenon_FIND_REQUIRED_${_tenon_component})
    set(tenon_FOUND FALSE)
    set(tenon_NOT_FOUND_MESSAGE "This build of Tenon has no component '${_tenon_component}'.")
  endif()
endforeach()
