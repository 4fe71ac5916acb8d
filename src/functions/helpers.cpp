#include "functions/helpers.hpp"

#include "tenon/ops/binary.hpp"

namespace tenon {

NDArray as_indices(const NDArray& x, const char* role) {
  const DType dtype = x.dtype();
  require(!is_floating(dtype) && dtype != DType::boolean, role, " must have integers, but has ",
          dtype);
  if (dtype == DType::i32 || size_of(dtype) < 4) return x.astype(DType::i32);
  // The largest must stay out of range, and not wrap.
  return (dtype == DType::u64 ? minimum(x, INT64_MAX) : x).astype(DType::i64);
}

}  // namespace tenon
