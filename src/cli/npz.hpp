#pragma once

#include "tenon/named_arrays.hpp"

namespace tenon::cli {

/// The arrays in a file of NumPy's `savez` or `savez_compressed`, in its order.
NamedArrays load_npz(const std::string& path);

}  // namespace tenon::cli
