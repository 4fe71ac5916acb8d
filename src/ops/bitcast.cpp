#include "ops/bitcast.hpp"

#include <cstring>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/bitcast.hpp"

namespace tenon {

Descs Bitcast::infer(DescSpan in) const {
  require(dtype != DType::boolean, "the dtype must not be bool, which has only two values");
  require(size_of(dtype) == size_of(in[0].dtype), "x is ", in[0].dtype,
          ", whose size differs from that of ", dtype);
  return {Desc(in[0].shape, dtype)};
}

void Bitcast::reference(Inputs in, Outputs out) const {
  for (int64_t i = 0; i < in[0].size; ++i) {
    uint64_t bits = 0;
    with_element_type(in[0].dtype, [&]<class T>() {
      const T element = in[0].is_real() ? convert<T>(in[0][i]) : convert<T>(in[0].integer(i));
      std::memcpy(&bits, &element, sizeof element);
    });
    with_element_type(dtype, [&]<class T>() {
      T element{};
      std::memcpy(static_cast<void*>(&element), &bits, sizeof element);
      if (out[0].is_real())
        out[0][i] = convert<double>(element);
      else
        out[0].integer(i) = convert<int64_t>(element);
    });
  }
}

NDArray bitcast(const NDArray& x, DType dtype, const Output& out) {
  return apply(Bitcast{dtype}, {x}, out);
}

}  // namespace tenon
