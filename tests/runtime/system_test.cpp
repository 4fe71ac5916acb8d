#include <set>

#include "support/support.hpp"
#include "tenon/system.hpp"

namespace tenon::testing {
namespace {

TEST(SystemInfo, NamesTheVectorsAsTheirMakersDo) {
  const std::set<std::string> names = {"AVX-512", "AVX2", "SSE2", "NEON", "none"};
  EXPECT_TRUE(names.contains(system_info().simd)) << system_info().simd;
}

}  // namespace
}  // namespace tenon::testing
