#include "c_api/handles.hpp"
#include "support/program.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

using OwnedGenerator = Owned<tenon_generator, tenon_generator_free>;
using OwnedOptimizer = Owned<tenon_optimizer, tenon_optimizer_free>;

#ifdef TENON_C_TRAINING
TEST(CExample, TrainsANetwork) {
  const Outcome outcome = run_program({TENON_C_TRAINING});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  const size_t count = outcome.out.find("right on ");
  ASSERT_NE(count, std::string::npos) << outcome.out;
  EXPECT_GE(std::stoi(outcome.out.substr(count + 9)), 250) << outcome.out;
}
#endif

Array sum_of_squares(tenon_array* x) { return result_of("sum", {result_of("square", {x})}); }

TEST(CRandom, DrawsWhatCppDoes) {
  OwnedGenerator generator;
  ok(tenon_generator_create(7, &generator.handle));
  Generator twin(7);
  const int64_t shape[] = {2, 3};
  Array normal, uniform, integers, order, refused;
  EXPECT_TRUE(fails(tenon_array_randn(TENON_F32, shape, 2, generator, nullptr), "result"));
  EXPECT_TRUE(fails(tenon_array_rand(TENON_I8, shape, 2, generator, &refused.handle), "floating"));
  ok(tenon_array_randn(TENON_F32, shape, 2, generator, &normal.handle));
  ok(tenon_array_rand(TENON_F32, shape, 2, generator, &uniform.handle));
  ok(tenon_array_randint(TENON_F32, shape, 2, -5, 5, generator, &integers.handle));
  ok(tenon_array_randperm(4, generator, &order.handle));
  EXPECT_EQ(values_in(normal), randn({2, 3}, twin).to_vector<float>());
  EXPECT_EQ(values_in(uniform), rand({2, 3}, twin).to_vector<float>());
  EXPECT_EQ(values_in(integers), randint({2, 3}, -5, 5, twin, DType::f32).to_vector<float>());
  Sizes positions(4);
  ok(tenon_array_read(order, positions.data(), 4 * sizeof(int64_t)));
  EXPECT_EQ(positions, randperm(4, twin).to_vector<int64_t>());
  int64_t bits = 0;
  ok(tenon_generator_draw(generator, &bits));
  EXPECT_EQ(bits, static_cast<int64_t>(twin.draw()));
}

TEST(CGradients, AreGivenOrAdded) {
  const Array x = floats({1, -2}, {2});
  ok(tenon_array_set_requires_grad(x, 1));
  const Array loss = sum_of_squares(x);
  const Options keep = no_options();
  ok(tenon_options_set_bool(keep, "keep_graph", 1));
  Array slope;
  ok(tenon_grad(loss, nullptr, &x.handle, 1, keep, &slope.handle));
  EXPECT_EQ(values_in(slope), Floats({2, -4}));
  ok(tenon_grad(loss, floats({10}, {}), &x.handle, 1, nullptr, &slope.handle));
  EXPECT_EQ(values_in(slope), Floats({22, -44}));

  tenon_array* const inputs[] = {x, x};
  tenon_array* mixed[] = {slope, nullptr};
  EXPECT_TRUE(fails(tenon_grad(sum_of_squares(x), nullptr, inputs, 2, nullptr, mixed), "all be"));
}

TEST(CGradients, StopAtNoGradAndDetach) {
  const Array x = floats({1}, {1});
  ok(tenon_array_set_requires_grad(x, 1));
  const auto is_recorded = [](tenon_array* array) {
    int32_t required = 0;
    ok(tenon_array_requires_grad(sum_of_squares(array), &required));
    return required == 1;
  };
  ok(tenon_no_grad_begin());
  ok(tenon_no_grad_begin());
  ok(tenon_no_grad_end());
  EXPECT_FALSE(is_recorded(x));
  ok(tenon_no_grad_end());
  EXPECT_TRUE(is_recorded(x));
  EXPECT_TRUE(fails(tenon_no_grad_end(), "has not called"));
  Array detached;
  ok(tenon_array_detach(x, &detached.handle));
  EXPECT_FALSE(is_recorded(detached));
}

TEST(COptimizer, StepsAsCppDoesAndResumes) {
  const TemporaryFolder folder;
  const char* const names[] = {"z", "a"};
  const Array z = floats({1, 2}, {2}), a = floats({3}, {1});
  tenon_array* const parameters[] = {z, a};
  const Options options = no_options();
  ok(tenon_options_set_real(options, "beta1", 0.5));
  OwnedOptimizer optimizer;
  const auto create = [&](const char* kind) {
    return tenon_optimizer_create(kind, names, parameters, 2, 0.1, options, &optimizer.handle);
  };
  EXPECT_TRUE(fails(create("sgd"), "beta1"));
  EXPECT_TRUE(fails(create("lion"), "lion"));
  ok(create("adamw"));

  const Array dz = floats({3, 0}, {2}), da = floats({-4}, {1});
  tenon_array* const gradients[] = {dz, da};
  double norm = 0;
  ok(tenon_clip_grad_norm(gradients, 2, 100, &norm));
  EXPECT_EQ(norm, 5);
  EXPECT_TRUE(fails(tenon_optimizer_step(optimizer, gradients, 1), "2 parameters"));
  ok(tenon_optimizer_set_learning_rate(optimizer, 0.25));
  ok(tenon_optimizer_step(optimizer, gradients, 2));
  const NDArray twin = from_vector<float>({1, 2});
  AdamW({{"z", twin}}, 0.25, {.beta1 = 0.5}).step({{"z", from_vector<float>({3, 0})}});
  EXPECT_EQ(values_in(z), twin.to_vector<float>());

  const std::string path = folder / "run.safetensors";
  ok(tenon_checkpoint_save(path.c_str(), names, parameters, 2, optimizer, nullptr));
  ok(tenon_optimizer_set_learning_rate(optimizer, 1));
  ok(tenon_optimizer_step(optimizer, gradients, 2));
  ok(tenon_checkpoint_load(path.c_str(), names, parameters, 2, optimizer, nullptr));
  int64_t steps = 0;
  double rate = 0;
  ok(tenon_optimizer_steps(optimizer, &steps));
  ok(tenon_optimizer_learning_rate(optimizer, &rate));
  EXPECT_EQ(steps, 1);
  EXPECT_EQ(rate, 0.25);
  EXPECT_EQ(values_in(z), twin.to_vector<float>());
}

TEST(CCall, ReachesComposedFunctions) {
  EXPECT_EQ(values_in(result_of("sort", {floats({2, 3, 1}, {3})})), Floats({1, 2, 3}));
  Text names, signature;
  ok(tenon_composed_function_names(&names.handle));
  ok(tenon_operator_signature("sort", &signature.handle));
  EXPECT_NE(std::string(names).find("\nsort\n"), std::string::npos);
  EXPECT_STREQ(signature, "sort(x; axis=-1, descending=false) -> values");
}

}  // namespace
}  // namespace tenon::testing
