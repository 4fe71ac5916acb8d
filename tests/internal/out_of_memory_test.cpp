#include "core/buffer.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(OutOfMemory, AtAnyAllocationLeavesTheOutputAsItWas) {
  const NDArray x = arranged(seeded({2, 17, 9, 9}, 1), Arrangement::strided);
  const NDArray before = seeded({2, 16, 7, 7}, 3);
  on_each_backend([&] {
    const NDArray expected = before + conv(x, seeded({16, 17, 3, 3}, 2));
    for (int64_t allowed = 0;; ++allowed) {
      const NDArray weight = seeded({16, 17, 3, 3}, 2);
      const NDArray total = before.copy();
      release_memory();
      fail_allocation_after(allowed);
      try {
        conv(x, weight, {}, {total, Request::add});
      } catch (const OutOfMemory&) {
        ASSERT_TRUE(same(total, before)) << "after " << allowed << " allocations";
        ASSERT_TRUE(near(conv(x, weight, {}, {total, Request::add}), expected));
        continue;
      }
      fail_allocation_after(-1);
      EXPECT_GT(allowed, 0);
      EXPECT_TRUE(near(total, expected));
      break;
    }
  });
}

}  // namespace
}  // namespace tenon::testing
