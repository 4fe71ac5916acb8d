#pragma once

#include <atomic>
#include <optional>

#include "core/inline_vector.hpp"
#include "core/parallel.hpp"

namespace tenon::native {

/// Takes 0 to count - 1 from both ends in turn. Where work grows with the number, as under a causal
/// mask, any run of these then has about the same.
constexpr int64_t from_both_ends(int64_t turn, int64_t count) {
  return turn % 2 == 0 ? turn / 2 : count - 1 - turn / 2;
}

/// Deals out tasks 0 to count - 1. Each thread takes its own share in order, so neighbours follow
/// each other in its cache, and then helps the others from the far end of theirs: cores are seldom
/// equally fast. A task must give the same bits whichever thread runs it.
class Tasks {
 public:
  Tasks(int64_t count, int threads) : lanes_(threads) {
    for (int thread = 0; thread < threads; ++thread) {
      const Share share = share_of(count, thread, threads);
      lanes_.append_from(
          [&] { return Lane{share, share.begin, share.end, share.end - share.begin}; });
    }
  }

  /// It serves a team of any size.
  std::optional<int64_t> next(int thread) {
    constexpr auto relaxed = std::memory_order_relaxed;
    for (size_t i = 0; i < lanes_.size(); ++i) {
      // Bodies that take turns keep to their shares, or the first would do all the work.
      if (i == 1 && bodies_take_turns(static_cast<int>(lanes_.size()))) break;
      Lane& lane = lanes_[(thread + i) % lanes_.size()];
      if (lane.left.load(relaxed) <= 0 || lane.left.fetch_sub(1, relaxed) <= 0) continue;
      return i == 0 ? lane.front++ : lane.back.fetch_sub(1, relaxed) - 1;
    }
    return std::nullopt;
  }

  /// The task that `thread` is likely to get after `task`.
  int64_t after(int64_t task, int thread) const {
    const Share& own = lanes_[thread].share;
    return task >= own.begin && task < own.end ? task + 1 : task - 1;
  }

 private:
  struct alignas(64) Lane {
    Share share;
    int64_t front;
    std::atomic<int64_t> back;
    std::atomic<int64_t> left;
  };

  InlineVector<Lane, 64> lanes_;
};

}  // namespace tenon::native
