# The tests make allocations fail and start OpenMP regions, and so need the internals.
tenon_add_test(embedding LINK tenon_objects)
