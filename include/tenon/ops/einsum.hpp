#pragma once

#include <string_view>

#include "tenon/ndarray.hpp"

namespace tenon {

/// A sum of products in NumPy's notation, such as "bij,bjk->bik", "ii" or "...ij->...ji".
///
/// An axis of size 1 broadcasts. Of several operands, the pair with the smallest result goes first.
TENON_API NDArray einsum(std::string_view equation, const Arrays& operands, const Output& out = {});

}  // namespace tenon
