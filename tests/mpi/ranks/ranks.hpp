#pragma once

#include "support/support.hpp"
#include "tenon/mpi.hpp"
#include "tenon/tenon.hpp"

// Every rank runs each test. None uses ASSERT, after which a rank would miss collective calls.

namespace tenon::testing {

class Ranks : public ::testing::Test {
 protected:
  bool is_last() const { return group.rank() == group.size() - 1; }

  /// Whether the array has the bits of rank 0's.
  bool is_shared(const NDArray& array) const {
    const NDArray first = array.detach().copy();
    group.broadcast({{"array", first}});
    return same(array.detach(), first);
  }

  TemporaryFolder folder;
  mpi::Group group;
};

/// Layers of 6, 16, 16 and 3 features. The names are not in the order in which they are used.
struct Perceptron {
  explicit Perceptron(uint64_t seed)
      : weights{{"middle", seeded({16, 16}, seed) * 0.2},
                {"last", seeded({3, 16}, seed + 100) * 0.2},
                {"unused", seeded({5}, seed + 200)},
                {"first", seeded({16, 6}, seed + 300) * 0.2},
                {"bias", seeded({16}, seed + 400)}},
        optimizer(weights, 0.1, {.momentum = 0.9}) {}

  /// On these rows of a fixed set of 64 samples; undefined on none.
  NDArray loss(const NDArray& rows) const {
    if (rows.size() == 0) return {};
    const NDArray x = gather(seeded({64, 6}, 7), rows);
    const NDArray hidden = tanh(linear(x, weights["first"], weights["bias"]));
    const NDArray logits = linear(tanh(linear(hidden, weights["middle"])), weights["last"]);
    return cross_entropy(logits, gather(randint({64}, 0, 3, 8), rows));
  }

  NamedArrays weights;
  Sgd optimizer;
};

}  // namespace tenon::testing
