#include "onnx/models.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(ModelRun, CutsAGradientAloud) {
  for (const char* nodes : {"y = Add(x, x)", "a = NonZero(x) y = Add(x, x)"}) {
    const std::string outputs = *nodes == 'a' ? ", int64[1, n] a" : "";
    const std::string file =
        model_file("net (float[2] x) => (float[2] y" + outputs + ") {" + nodes + "}");
    for (const bool compiled : {true, false}) {
      const NDArray w = ones({2}).set_requires_grad();
      const NDArray y = load_bytes(file, {.compile = compiled}).run({{"x", w}}).at("y");
      EXPECT_FALSE(y.requires_grad());
      EXPECT_TRUE(throws([&] { grad(sum(y) + sum(w), {w}); }, "input 0", "a model"));
      EXPECT_TRUE(holds(grad(sum(y.detach() * w), {w})[0], {2, 2}));
    }
  }
}

}  // namespace
}  // namespace tenon::testing
