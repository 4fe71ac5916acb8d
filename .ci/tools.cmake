# Fetches the packages in tools.txt, once, and prints the folder of their programs.

cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
set(CMAKE_MODULE_PATH "${root}/cmake")
set(CMAKE_MESSAGE_LOG_LEVEL NOTICE)
set(TENON_DEPENDENCY_DIR "${root}/build/dependencies")

include(dependencies/Environment)
tenon_create_environment(environment "${CMAKE_CURRENT_LIST_DIR}/tools.txt")
execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "${environment}/bin")
