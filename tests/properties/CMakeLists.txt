# Random calls start from the cases of the operator table.
tenon_add_test(properties LINK tenon::tenon tenon_test_table)
# Drawing a case would otherwise take longer than running it.
target_compile_options(test_properties PRIVATE -O1)
