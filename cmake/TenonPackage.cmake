# Installs what belongs to no single target, and describes the CPack archive.

include(CMakePackageConfigHelpers)

install(DIRECTORY include/tenon TYPE INCLUDE COMPONENT tenon_development)
install(FILES LICENSE third_party/NOTICES.md
  DESTINATION "${tenon_licence_dir}" COMPONENT tenon_runtime)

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
