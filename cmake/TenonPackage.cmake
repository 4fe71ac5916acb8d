# Installs what belongs to no single target, and describes the CPack archive.

include(CMakePackageConfigHelpers)

install(DIRECTORY include/tenon TYPE INCLUDE COMPONENT tenon_development)
install(FILES LICENSE third_party/NOTICES.md
  DESTINATION "${tenon_licence_dir}" COMPONENT tenon_runtime)

# It keeps its name, as in PyTorch's wheel, so that a process still has one OpenMP runtime.
if(TENON_CARRY_LIBGOMP)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libgomp.so.1
    OUTPUT_VARIABLE libgomp OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REAL_PATH "${libgomp}" libgomp)
  install(FILES "${libgomp}" DESTINATION "${tenon_private_libdir}" RENAME libgomp.so.1
    COMPONENT tenon_runtime)
endif()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tenon")
set(version_file "${PROJECT_BINARY_DIR}/tenon-config-version.cmake")
write_basic_package_version_file("${version_file}" COMPATIBILITY SameMajorVersion)
install(EXPORT tenon NAMESPACE tenon:: FILE tenon-targets.cmake
  DESTINATION "${package_dir}" COMPONENT tenon_development)
install(FILES cmake/tenon-config.cmake "${version_file}"
  DESTINATION "${package_dir}" COMPONENT tenon_development)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
  add_custom_target(wheel COMMAND "${CMAKE_CURRENT_LIST_DIR}/make-wheel.sh" "${PROJECT_BINARY_DIR}"
    USES_TERMINAL VERBATIM)
endif()
