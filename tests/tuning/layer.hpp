#pragma once

#include "support/observers.hpp"
#include "support/support.hpp"
#include "tenon/creation.hpp"
#include "tenon/observe.hpp"
#include "tenon/ops/conv.hpp"
#include "tenon/tuning.hpp"

namespace tenon::testing {

/// As few timings as the tuner ever takes.
inline constexpr TuningOptions briefly{.seconds_per_call = 0};

/// A test with one small convolution, which starts and ends with no choices.
class WithLayer : public ::testing::Test {
 protected:
  void SetUp() override { clear_tuning(); }
  void TearDown() override { clear_tuning(); }

  NDArray layer(const NDArray& input) const { return conv(input, weight_, {.padding = {1}}); }
  NDArray expected(const NDArray& input) const {
    const Scope reference({.backend = Backend::reference});
    return layer(input);
  }

  const Scope settings_{{.backend = Backend::automatic, .threads = 2}};
  const NDArray x_ = seeded({1, 8, 6, 6}, 1);
  const NDArray weight_ = seeded({8, 8, 3, 3}, 2);
};

}  // namespace tenon::testing
