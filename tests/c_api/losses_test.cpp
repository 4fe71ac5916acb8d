#include <cmath>

#include "c_api/handles.hpp"

namespace tenon::testing {
namespace {

TEST(CLosses, AreReachedByName) {
  const Array x = floats({0, 0}, {1, 2}), target = floats({0.25, 0.75}, {1, 2});
  const auto loss = [&](const char* name) { return values_in(result_of(name, {x, target}))[0]; };
  EXPECT_FLOAT_EQ(loss("cross_entropy"), std::log(2.0F));
  EXPECT_FLOAT_EQ(loss("binary_cross_entropy_with_logits"), std::log(2.0F));
  EXPECT_FLOAT_EQ(loss("l1_loss"), 0.5);
  EXPECT_FLOAT_EQ(loss("huber_loss"), 0.15625);
  EXPECT_FLOAT_EQ(loss("kl_div"), (0.25 * std::log(0.25) + 0.75 * std::log(0.75)) / 2);
}

TEST(CSchedule, WarmsUpAndDecays) {
  const Options options = no_options();
  double rate = 0;
  ok(tenon_scheduled_learning_rate(2, nullptr, 9, &rate));
  EXPECT_EQ(rate, 2);
  ok(tenon_options_set_int(options, "warmup_steps", 4));
  ok(tenon_options_set_int(options, "total_steps", 7));
  ok(tenon_options_set_real(options, "floor", 1));
  ok(tenon_options_set_string(options, "decay", "cosine"));
  ok(tenon_scheduled_learning_rate(2, options, 1, &rate));
  EXPECT_EQ(rate, 0.5);
  ok(tenon_scheduled_learning_rate(2, options, 5, &rate));
  EXPECT_DOUBLE_EQ(rate, 1.75);
  EXPECT_TRUE(fails(tenon_scheduled_learning_rate(0.5, options, 5, &rate), "floor"));
  EXPECT_TRUE(fails(tenon_scheduled_learning_rate(2, options, 5, nullptr), "rate"));
  ok(tenon_options_set_string(options, "decay", "step"));
  EXPECT_TRUE(fails(tenon_scheduled_learning_rate(2, options, 5, &rate), "'step'"));
  EXPECT_DOUBLE_EQ(rate, 1.75);
}

}  // namespace
}  // namespace tenon::testing
