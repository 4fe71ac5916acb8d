#include "ops/top_k.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/native/reduce/order.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// The better of two candidates is the smaller.
struct Candidate {
  auto operator<=>(const Candidate&) const = default;

  int64_t key;
  int64_t index;
};

/// Collects the elements that beat the k-th best so far, and thins them out when `room` is full.
struct Search {
  int64_t keep_best(Candidate* found, int64_t count) const {
    std::nth_element(found, found + k - 1, found + count);
    return found[k - 1].key;
  }

  /// Ranks by counting, unless the keys lie far apart.
  bool count_ranks(const int64_t* keys, uint64_t* positions) const {
    const auto key_at = [=](int64_t i) { return keys[i]; };
    std::array<int64_t, 257> starts{};
    int64_t low = INT64_MAX;
    int64_t high = INT64_MIN;
    for (int64_t i = 0; i < split.size; ++i) {
      low = std::min(low, key_at(i));
      high = std::max(high, key_at(i));
    }
    if (static_cast<uint64_t>(high) - static_cast<uint64_t>(low) >= starts.size() - 1) return false;
    for (int64_t i = 0; i < split.size; ++i) ++starts[key_at(i) - low + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t i = 0; i < split.size; ++i) positions[starts[key_at(i) - low]++] = i;
    return true;
  }

  template <class Key>
  void compare_ranks(const Key& key_at, Candidate* found) const {
    int64_t count = 0;
    int64_t bar = INT64_MAX;
    for (int64_t i = 0; i < split.size; ++i) {
      const int64_t key = key_at(i);
      if (key >= bar && count >= k) continue;
      found[count++] = {key, i};
      if (count < room) continue;
      bar = keep_best(found, count);
      count = k;
    }
    keep_best(found, count);
    std::sort(found, found + k);
  }

  template <class T>
  void search_line(const T* x, T* values, int64_t* indices, Candidate* found) const {
    const int64_t step = split.inner;
    const auto key_at = [=, flip = largest ? -1 : 0](int64_t i) {
      return key_of(x[i * step]) ^ flip;
    };
    const auto write = [&](const auto& position_at) {
      for (int64_t rank = 0; rank < k; ++rank) {
        const int64_t position = position_at(rank);
        values[rank * step] = x[position * step];
        if (indices != nullptr) indices[rank * step] = position;
      }
    };
    if (!sorts_all) {
      compare_ranks(key_at, found);
      return write([&](int64_t rank) { return found[rank].index; });
    }
    auto* const keys = reinterpret_cast<int64_t*>(found);
    auto* const positions = reinterpret_cast<uint64_t*>(keys + split.size);
    for (int64_t i = 0; i < split.size; ++i) keys[i] = key_at(i);
    if (!std::is_integral_v<T> || split.size < 128 || !count_ranks(keys, positions))
      order_by({keys, keys + split.size}, positions);
    write([&](int64_t rank) { return static_cast<int64_t>(positions[rank]); });
  }

  void operator()(const Buffers& buffers) const {
    parallel(threads, [&](int thread, int team) {
      Candidate* found = static_cast<Candidate*>(buffers.scratch) + thread * room;
      auto* const indices = buffers.out<int64_t>(1);
      const Share lines = share_of(split.outer * split.inner, thread, team);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const auto start = [&](int64_t size) {
          return line / split.inner * size * split.inner + line % split.inner;
        };
        with_element_type(dtype, [&]<class T>() {
          search_line(buffers.in<T>(0) + start(split.size), buffers.out<T>(0) + start(k),
                      indices != nullptr ? indices + start(k) : nullptr, found);
        });
      }
    });
  }

  AxisSplit split;
  DType dtype;
  int64_t k;
  bool largest;
  bool sorts_all;  ///< It pays where many are wanted.
  int64_t room;
  int threads;
};

Kernel prepare_top_k(const TopK& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const AxisSplit split = split_at(x.shape, normalize_axis(op.options.axis, x.rank()));
  const bool sorts_all = op.k >= 4 && 32 * op.k >= split.size;
  const int64_t room = sorts_all ? split.size : std::min(2 * op.k + 16, split.size + 1);
  const auto threads = static_cast<int>(std::clamp<int64_t>(
      split.outer * split.inner / grain_for(8 * split.size), 1, call.settings.threads));
  Kernel kernel = call.row_major_kernel("top_k");
  kernel.outputs[1].skipped = !call.wanted[1];
  kernel.scratch_bytes = threads * room * sizeof(Candidate);
  kernel.run = Search{split, x.dtype, op.k, op.options.largest, sorts_all, room, threads};
  return kernel;
}

}  // namespace

void implement_top_k(Registry& registry) { registry.implement(Backend::native, prepare_top_k); }

}  // namespace tenon::native
