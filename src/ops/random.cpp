#include "ops/random.hpp"

#include "core/random_bits.hpp"
#include "ops/checks.hpp"

namespace tenon {

void Random::fill(int64_t draw, DType stored, void* elements) const {
  const RandomElements target{static_cast<uint64_t>(draw), shape.product(), stored, elements};
  if (distribution == Distribution::normal)
    write_normal(target);
  else
    write_uniform(target, dtype);
}

Descs Random::infer(DescSpan in) const {
  require_dtype(in[0], "draw", DType::i64);
  require_shape(in[0], "draw", {});
  require(is_floating(dtype), "the dtype must be floating, but is ", dtype);
  return {Desc(shape, dtype)};
}

void Random::reference(Inputs in, Outputs out) const {
  fill(in[0].integer(0), DType::f64, out[0].data);
}

}  // namespace tenon
