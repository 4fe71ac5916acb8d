#include "c_api/random.hpp"

#include "c_api/arrays.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

/// The generator moves on only if the caller gets the array.
template <class Draw>
void give_drawn(tenon_generator* generator, tenon_array** result, const Draw& draw) {
  Generator advanced = not_null(generator, "generator")->value;
  give(draw(advanced), result);
  generator->value = advanced;
}

}  // namespace

tenon_status tenon_generator_create(uint64_t seed, tenon_generator** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_generator{Generator(seed)};
  });
}

void tenon_generator_free(tenon_generator* generator) { delete generator; }

tenon_status tenon_generator_draw(tenon_generator* generator, int64_t* bits) {
  return guard(__func__, [&] {
    not_null(bits, "bits");
    *bits = static_cast<int64_t>(not_null(generator, "generator")->value.draw());
  });
}

tenon_status tenon_array_randn(tenon_dtype dtype, const int64_t* shape, size_t rank,
                               tenon_generator* generator, tenon_array** result) {
  return guard(__func__, [&] {
    give_drawn(generator, result, [&](Generator& own) {
      return randn(dims_from(shape, rank, "shape"), own, dtype_from(dtype));
    });
  });
}

tenon_status tenon_array_rand(tenon_dtype dtype, const int64_t* shape, size_t rank,
                              tenon_generator* generator, tenon_array** result) {
  return guard(__func__, [&] {
    give_drawn(generator, result, [&](Generator& own) {
      return rand(dims_from(shape, rank, "shape"), own, dtype_from(dtype));
    });
  });
}

tenon_status tenon_array_randint(tenon_dtype dtype, const int64_t* shape, size_t rank, int64_t low,
                                 int64_t high, tenon_generator* generator, tenon_array** result) {
  return guard(__func__, [&] {
    give_drawn(generator, result, [&](Generator& own) {
      return randint(dims_from(shape, rank, "shape"), low, high, own, dtype_from(dtype));
    });
  });
}

tenon_status tenon_array_randperm(int64_t count, tenon_generator* generator, tenon_array** result) {
  return guard(__func__, [&] {
    give_drawn(generator, result, [&](Generator& own) { return randperm(count, own); });
  });
}
