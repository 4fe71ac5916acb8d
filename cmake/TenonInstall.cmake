# Installs one target so that it finds its libraries wherever the prefix is moved. What running
# needs is in the component tenon_runtime, and the rest in tenon_development.

set(tenon_private_libdir "${CMAKE_INSTALL_LIBDIR}/tenon")
set(tenon_licence_dir "${CMAKE_INSTALL_DATADIR}/licenses/tenon")

# Puts what stands behind the given items in front of `links`, each before everything it uses.
function(tenon_prepend_links)
  list(REVERSE ARGN)
  foreach(item IN LISTS ARGN)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" item "${item}")
    if(item IN_LIST visited)
      continue()
    endif()
    list(APPEND visited "${item}")
    if(TARGET "${item}")
      get_property(imported TARGET ${item} PROPERTY IMPORTED)
      get_property(type TARGET ${item} PROPERTY TYPE)
      get_property(uses TARGET ${item} PROPERTY TENON_USES)
      get_property(folders TARGET ${item} PROPERTY TENON_LICENCES)
      if(imported)
        get_property(uses TARGET ${item} PROPERTY INTERFACE_LINK_LIBRARIES)
      endif()
      tenon_prepend_links(${uses})
      list(APPEND licences ${folders})
      if(imported AND NOT type STREQUAL "INTERFACE_LIBRARY")
        get_property(file TARGET ${item} PROPERTY LOCATION)
        list(PREPEND links "${file}")
      endif()
    elseif(item MATCHES "^[-/]")
      list(PREPEND links "${item}")
    elseif(item MATCHES "^[A-Za-z0-9_+]+$")
      list(PREPEND links -l${item})
    endif()
  endforeach()
  return(PROPAGATE links licences visited)
endfunction()

# Sets `links` to the files and flags, in link order, that stand behind the given targets, Tenon's
# own libraries aside, and `licences` to the licence folders of the pinned packages among them.
function(tenon_external_links)
  set(links "")
  set(licences "")
  set(visited "")
  tenon_prepend_links(${ARGN})
  return(PROPAGATE links licences)
endfunction()

# Installs the pinned libraries behind `target` with their licences, and sets the search path of
# the target, which goes to `destination`.
function(tenon_install_dependencies target destination)
  get_property(uses TARGET ${target} PROPERTY TENON_USES)
  if(NOT uses)
    get_property(uses TARGET ${target} PROPERTY LINK_LIBRARIES)
  endif()
  tenon_external_links(${uses})
  list(FILTER links INCLUDE REGEX "^/")

  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  file(RELATIVE_PATH libdir "${destination}" "${CMAKE_INSTALL_FULL_LIBDIR}/tenon")
  cmake_path(GET libdir PARENT_PATH public_libdir)
  set(search_path "$ORIGIN/${public_libdir}" "$ORIGIN/${libdir}")
  set(private_files "")
  foreach(file IN LISTS links)
    cmake_path(GET file PARENT_PATH folder)
    tenon_staged_closure(closure "${file}")
    list(APPEND private_files ${closure})
    if(NOT closure AND NOT folder IN_LIST CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES
       AND NOT folder MATCHES "^(/usr)?/lib/${CMAKE_LIBRARY_ARCHITECTURE}$")
      list(APPEND search_path "${folder}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES search_path)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${search_path})

  list(REMOVE_DUPLICATES private_files)
  if(private_files)
    install(FILES ${private_files} DESTINATION "${tenon_private_libdir}" COMPONENT tenon_runtime)
  endif()
  install(DIRECTORY ${licences} DESTINATION "${tenon_licence_dir}" COMPONENT tenon_runtime)
endfunction()

# Installs a program or a loadable module, once its libraries are linked, to `destination`.
function(tenon_install_binary target destination)
  tenon_install_dependencies(${target} "${destination}")
  install(TARGETS ${target} DESTINATION "${destination}" COMPONENT tenon_runtime)
endfunction()

# Sets `result` to what a user of the static `target` must link too, with the private libraries
# placed in `private_folder`.
function(tenon_static_links result target private_folder)
  get_property(dependencies TARGET ${target} PROPERTY TENON_USES)
  list(FILTER dependencies INCLUDE REGEX "^tenon_deps::")
  tenon_external_links(${dependencies})
  list(TRANSFORM links REPLACE "^/.*/(libtenon-[^/]*)$" "${private_folder}/\\1")
  set(${result} ${links} PARENT_SCOPE)
endfunction()

# Installs the pkg-config file of a library.
function(tenon_install_pkg_config target description)
  get_property(requires TARGET ${target} PROPERTY TENON_USES)
  list(FILTER requires INCLUDE REGEX "^tenon::")
  list(TRANSFORM requires REPLACE "::tenon$" "")
  list(TRANSFORM requires REPLACE "::" "-")
  list(JOIN requires " " requires)

  set(links "-Wl,-rpath,\${libdir}")
  if(NOT BUILD_SHARED_LIBS)
    tenon_static_links(links ${target} "\${libdir}/tenon")
    list(APPEND links "-Wl,-rpath,\${libdir}/tenon" -lstdc++ -lm)
    list(JOIN links " " links)
  endif()

  set(folder "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH includedir "${folder}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  string(REPLACE _ - name ${target})
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tenon.pc.in" ${name}.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT tenon_development)
endfunction()

# Installs a library that tenon_add_library defined, and adds it to the CMake package.
function(tenon_install_library target description)
  if(NOT BUILD_SHARED_LIBS)
    tenon_static_links(links ${target} "$<INSTALL_PREFIX>/${tenon_private_libdir}")
    list(TRANSFORM links REPLACE ".+" "$<INSTALL_INTERFACE:\\0>")
    target_link_libraries(${target} INTERFACE ${links})
  endif()
  tenon_install_dependencies(${target} "${CMAKE_INSTALL_LIBDIR}")
  tenon_install_pkg_config(${target} "${description}")
  install(TARGETS ${target} EXPORT tenon
    LIBRARY COMPONENT tenon_runtime NAMELINK_COMPONENT tenon_development
    ARCHIVE COMPONENT tenon_development
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endfunction()
