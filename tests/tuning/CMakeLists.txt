# Some tests add offers of their own, or feed made-up timings to the race, and so need the internals.
tenon_add_test(tuning LINK tenon_objects)
