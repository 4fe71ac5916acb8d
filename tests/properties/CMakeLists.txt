tenon_add_test(properties)
# Random calls start from the cases of the operator table.
file(GLOB rows CONFIGURE_DEPENDS ../ops/rows/*.cpp)
target_sources(test_properties PRIVATE ../ops/table.cpp ${rows})
# Drawing a case would otherwise take longer than running it.
set_source_files_properties(dice.cpp calls_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
