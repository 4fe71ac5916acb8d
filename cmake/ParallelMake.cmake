# Makes `cmake --build` use every core with Make, as it does with Ninja. A preset can only name a
# fixed number of jobs. A -j from the user comes later on the command line, and so still wins.

set(parallel_make "${PROJECT_BINARY_DIR}/parallel-make")
if(CMAKE_GENERATOR STREQUAL "Unix Makefiles" AND NOT CMAKE_MAKE_PROGRAM STREQUAL parallel_make)
  file(CONFIGURE OUTPUT "${parallel_make}" @ONLY CONTENT [[#!/bin/sh
case "$MAKEFLAGS" in *-j*) ;; *) set -- "-j$(env -u OMP_NUM_THREADS nproc || echo 1)" "$@" ;; esac
exec "@CMAKE_MAKE_PROGRAM@" "$@"
]])
  file(CHMOD "${parallel_make}" PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  set_property(CACHE CMAKE_MAKE_PROGRAM PROPERTY VALUE "${parallel_make}")
endif()
