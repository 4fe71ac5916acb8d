#include "ops/checks.hpp"

namespace tenon {

void require_floating(const Desc& desc, std::string_view role) {
  require(!desc || is_floating(desc.dtype), role, " must be floating-point, but is ", desc.dtype);
}

void require_narrow_float(const Desc& desc, std::string_view role) {
  require(!desc || (is_floating(desc.dtype) && desc.dtype != DType::f64), role,
          " must be f32, bf16 or f16, but is ", desc.dtype);
}

void require_index_dtype(const Desc& desc, std::string_view role) {
  require(!desc || desc.dtype == DType::i32 || desc.dtype == DType::i64, role,
          " must be i32 or i64, but is ", desc.dtype);
}

void require_dtype(const Desc& desc, std::string_view role, DType dtype) {
  require(!desc || desc.dtype == dtype, role, " must be ", dtype, ", but is ", desc.dtype);
}

void require_same_dtype(const Desc& desc, std::string_view role, const Desc& other,
                        std::string_view other_role) {
  require(!desc || !other || desc.dtype == other.dtype, role, " is ", desc.dtype, ", but ",
          other_role, " is ", other.dtype, "; dtypes are never promoted, so convert with astype");
}

void require_rank(const Desc& desc, std::string_view role, size_t least, size_t most) {
  if (!desc || (desc.rank() >= least && desc.rank() <= most)) return;
  const std::string ranks = least == most      ? text(least)
                            : most >= max_rank ? text("at least ", least)
                                               : text(least, " to ", most);
  fail(role, " must have rank ", ranks, ", but has shape ", desc.shape);
}

void require_shape(const Desc& desc, std::string_view role, const Shape& shape) {
  require(!desc || desc.shape == shape, role, " must have shape ", shape, ", but has ", desc.shape);
}

}  // namespace tenon
