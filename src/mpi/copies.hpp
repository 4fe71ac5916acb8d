#pragma once

#include "mpi/channel.hpp"

// Each rank's copy of a set of arrays. All of these but `describe` are collective.

namespace tenon::mpi::detail {

/// A line for each array, with `role`, its name, dtype and shape. Throws if one cannot be written.
std::string describe(const NamedArrays& arrays, std::string_view role);

/// Throws on all ranks, naming the first line that differs, unless `description` gives one text.
void require_alike(Channel& channel, std::string_view call,
                   const std::function<std::string()>& description);

/// Overwrites arrays that are alike with those of `root`.
void overwrite(Channel& channel, std::string_view call, const Arrays& arrays, int root = 0);

}  // namespace tenon::mpi::detail
