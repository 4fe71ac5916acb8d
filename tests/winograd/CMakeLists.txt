# Some tests run schedules that the cost model would not choose, and so need the internals.
tenon_add_test(winograd LINK tenon_objects)
