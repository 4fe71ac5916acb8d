#include "ops/top_k.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/elements.hpp"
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

/// An integer that sorts as the value does, with NaN last and both zeros equal.
template <class T>
int64_t key_of(T value) {
  if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(value) ^ INT64_MIN;
  } else if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    using Bits = std::conditional_t<sizeof(T) == 8, int64_t,
                                    std::conditional_t<sizeof(T) == 4, int32_t, int16_t>>;
    const auto bits = std::bit_cast<Bits>(value);
    const int64_t size = bits & std::numeric_limits<Bits>::max();
    const int64_t sign = int64_t{bits} >> 63;
    return size > std::bit_cast<Bits>(convert<T>(HUGE_VALF)) ? INT64_MAX : (size ^ sign) - sign;
  }
}

/// Collects the elements that beat the k-th best so far, and thins them out when `room` is full.
struct Search {
  int64_t keep_best(Candidate* found, int64_t count) const {
    std::nth_element(found, found + k - 1, found + count);
    return found[k - 1].key;
  }

  /// Ranks by counting, unless the keys lie far apart. It pays where many are wanted.
  template <class Key>
  bool count_ranks(const Key& key_at, Candidate* found) const {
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
    for (int64_t i = 0; i < split.size; ++i)
      found[std::min(starts[key_at(i) - low]++, k)].index = i;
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
    const bool may_count = std::is_integral_v<T> && k >= 32 && 16 * k >= split.size;
    if (!may_count || !count_ranks(key_at, found)) compare_ranks(key_at, found);
    for (int64_t rank = 0; rank < k; ++rank) {
      values[rank * step] = x[found[rank].index * step];
      indices[rank * step] = found[rank].index;
    }
  }

  void operator()(const Buffers& buffers) const {
    parallel(threads, [&](int thread, int team) {
      Candidate* found = static_cast<Candidate*>(buffers.scratch) + thread * room;
      const Share lines = share_of(split.outer * split.inner, thread, team);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const auto start = [&](int64_t size) {
          return line / split.inner * size * split.inner + line % split.inner;
        };
        with_element_type(dtype, [&]<class T>() {
          search_line(buffers.in<T>(0) + start(split.size), buffers.out<T>(0) + start(k),
                      buffers.out<int64_t>(1) + start(k), found);
        });
      }
    });
  }

  AxisSplit split;
  DType dtype;
  int64_t k;
  bool largest;
  int64_t room;
  int threads;
};

Kernel prepare_top_k(const TopK& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const AxisSplit split = split_at(x.shape, normalize_axis(op.options.axis, x.rank()));
  const int64_t room = std::min(2 * op.k + 16, split.size + 1);
  const auto threads = static_cast<int>(std::clamp<int64_t>(
      split.outer * split.inner / grain_for(8 * split.size), 1, call.settings.threads));
  Kernel kernel = call.row_major_kernel("top_k");
  kernel.scratch_bytes = threads * room * sizeof(Candidate);
  kernel.run = Search{split, x.dtype, op.k, op.options.largest, room, threads};
  return kernel;
}

}  // namespace

void implement_top_k(Registry& registry) { registry.implement(Backend::native, prepare_top_k); }

}  // namespace tenon::native
