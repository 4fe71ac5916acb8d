// A compiled function keeps its options inside another.

#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

Compiled around(const Compiled& inner, const CompileOptions& options = {}) {
  return compile([inner](const Arrays& in) { return inner(in); }, options);
}

Compiled layer(const CompileOptions& options) {
  return compile(
      [weight = seeded({64, 64}, 1)](const Arrays& in) {
        const Scope scope = Scope::named("layer");
        return relu(linear(in[0], weight));
      },
      options);
}

TEST(Nesting, KeepsExactNan) {
  const NDArray x = full({64, 64}, NAN);
  EXPECT_TRUE(same(around(layer({.exact_nan = true}))({x})[0], x));
}

TEST(Nesting, KeepsCallsUnfused) {
  const NDArray x = seeded({64, 64}, 2);
  EXPECT_EQ(around(layer({})).prepare({x}).steps, 1);
  EXPECT_EQ(around(layer({.fuse = false})).prepare({x}).steps, 2);
}

TEST(Nesting, KeepsNamedCallsInF32) {
  const NDArray x = seeded({64, 64}, 2);
  const Compiled inner = layer({.keep_f32 = {"layer"}});
  const Compiled outer = compile(
      [&](const Arrays& in) {
        const Scope scope = Scope::named("block");
        return inner(in);
      },
      {.settings = {.precision = Precision::bf16}});
  EXPECT_TRUE(same(outer({x})[0], layer({})({x})[0]));
  const Compiled folded = compile([&](const Arrays& in) { return in[0] + inner({x})[0]; });
  EXPECT_TRUE(near(folded({x})[0], x + inner({x})[0]));
}

TEST(Nesting, KeepsSettings) {
  const NDArray x = seeded({64, 64}, 2);
  around(layer({.settings = {.backend = Backend::reference}}))({x});
  EXPECT_EQ(last_call().backend, Backend::reference);

  const Compiled flushing = compile([](const Arrays& in) { return in[0] * 0.5; },
                                    {.settings = {.flush_denormals = true}});
  EXPECT_TRUE(holds(around(flushing)({full({1}, 2e-38)})[0], {0}));
}

}  // namespace
}  // namespace tenon::testing
