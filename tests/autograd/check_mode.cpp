// Every call of this suite, forward and backward, is also compared with the reference.

#include <gtest/gtest.h>

#include "tenon/settings.hpp"

namespace tenon::testing {
namespace {

class CheckMode : public ::testing::Environment {
  void SetUp() override { set_check(true); }
};

const auto* const check_mode = ::testing::AddGlobalTestEnvironment(new CheckMode);

}  // namespace
}  // namespace tenon::testing
