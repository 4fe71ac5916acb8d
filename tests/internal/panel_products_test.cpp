#include <gtest/gtest.h>

#include "runtime/dispatch/cpu.hpp"
#include "support/arrays.hpp"
#include "support/backends.hpp"
#include "support/compare.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// The preferences choose the kernel whatever the CPU is, and it runs on the real one.
class PanelProducts : public ::testing::Test {
 protected:
  PanelProducts() { clear_cache(); }
  ~PanelProducts() override { clear_cache(); }

  static void expect_right(const std::function<NDArray()>& product) {
    const NDArray expected = on_reference(product);
    NDArray alone;
    for (const int threads : {1, 3}) {
      const Scope scope({.backend = Backend::automatic, .threads = threads});
      const NDArray found = product();
      EXPECT_EQ(last_call().implementation, "panel_product");
      EXPECT_TRUE(near(found, expected));
      if (threads == 1) alone = found;
      EXPECT_TRUE(same(found, alone));
    }
  }

  const PretendedCpu pretended_{{.vectors = Cpu::Vectors::avx2}};
};

TEST_F(PanelProducts, ATrainedLayerAcrossTilesPanelsAndBlocks) {
  // Rows, inputs and outputs.
  const std::vector<Dims> all = {{2, 1, 1},     {7, 5, 3},      {8, 16, 64},   {13, 257, 65},
                                 {520, 17, 97}, {11, 33, 1030}, {400, 47, 15}, {10, 600, 48}};
  for (const Dims& sizes : all) {
    for (const Arrangement order : {Arrangement::row_major, Arrangement::transposed}) {
      SCOPED_TRACE(to_string(sizes));
      const NDArray x = seeded({sizes[0], sizes[1]}, 1);
      const NDArray weight = arranged(seeded({sizes[2], sizes[1]}, 2), order).set_requires_grad();
      const Arrays inputs = {x, weight, seeded({sizes[2]}, 3), seeded({sizes[0], sizes[2]}, 4)};
      expect_right([&] { return linear(x, weight); });
      expect_right([&] { return call("linear", inputs, {{"activation", "silu"}})[0]; });
    }
  }
}

TEST_F(PanelProducts, MatricesInEitherOrder) {
  // Transposed, the 512 rows lie so that they are packed.
  for (const Arrangement left : {Arrangement::row_major, Arrangement::transposed}) {
    for (const Arrangement right : {Arrangement::offset, Arrangement::transposed}) {
      const NDArray a = arranged(seeded({512, 515}, 1), left);
      const NDArray b = arranged(seeded({515, 67}, 2), right).set_requires_grad();
      expect_right([&] { return matmul(a, b); });
    }
  }
}

TEST_F(PanelProducts, BatchesThatBroadcastIntoPartOfAnArray) {
  const NDArray a = seeded({8, 1, 65, 64}, 1);
  const NDArray b = seeded({8, 64, 257}, 2);
  expect_right([&] {
    NDArray whole = zeros({8, 8, 65, 262});
    matmul(a, b, slice(whole, 3, 2, 259));
    return whole;
  });
}

}  // namespace
}  // namespace tenon::testing
