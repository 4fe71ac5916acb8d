#include "ops/suppression.hpp"

#include "backends/native/simd/reals.hpp"
#include "core/parallel.hpp"

namespace tenon::native {
namespace {

struct Candidate {
  /// Whether it comes after the other.
  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }

  double score;
  int64_t index;
};

/// Each list, one per image and class, fills its own rows of the result. They are closed up last.
template <class T>
struct Suppression {
  /// Candidates come off a heap, since a limit per class often leaves most of them unread.
  int64_t select(const Buffers& buffers, int64_t list, Candidate* heap, Box* kept) const {
    const T* corners = buffers.in<T>(0) + list / classes * boxes * 4;
    const T* scores = buffers.in<T>(1) + list * boxes;
    Candidate* end = heap;
    for (int64_t i = 0; i < boxes; ++i) {
      if (op.is_candidate(scores[i])) *end++ = {scores[i], i};
    }
    std::make_heap(heap, end);
    int64_t count = 0;
    while (end != heap && count < most) {
      std::pop_heap(heap, end--);
      const Box box = Box::of(corners + end->index * 4, op.options.centered);
      const auto suppresses = [&](const Box& better) { return op.suppresses(better, box); };
      if (std::any_of(kept, kept + count, suppresses)) continue;
      int64_t* row = buffers.out<int64_t>() + (list * most + count) * 3;
      row[0] = list / classes;
      row[1] = list % classes;
      row[2] = end->index;
      kept[count++] = box;
    }
    return count;
  }

  size_t bytes_per_thread() const { return boxes * sizeof(Candidate) + most * sizeof(Box); }

  void operator()(const Buffers& buffers) const {
    auto* counts = static_cast<int64_t*>(buffers.scratch);
    parallel(threads, [&](int thread, int team) {
      void* own = reinterpret_cast<std::byte*>(counts + lists) + thread * bytes_per_thread();
      auto* heap = static_cast<Candidate*>(own);
      for (int64_t list = thread; list < lists; list += team) {
        counts[list] = select(buffers, list, heap, reinterpret_cast<Box*>(heap + boxes));
      }
    });
    int64_t* const rows = buffers.out<int64_t>();
    int64_t filled = 0;
    for (int64_t list = 0; list < lists; ++list) {
      for (int64_t i = 0; i < counts[list] * 3; ++i) rows[filled++] = rows[list * most * 3 + i];
    }
    std::fill(rows + filled, rows + lists * most * 3, 0);
    *buffers.out<int64_t>(1) = filled / 3;
  }

  NonMaxSuppression op;
  int64_t lists;
  int64_t classes;
  int64_t boxes;
  int64_t most;
  int threads;
};

template <class T>
Kernel prepare_suppression(const NonMaxSuppression& op, const Call& call) {
  const Shape& scores = call.inputs[1].shape;
  const int64_t lists = scores[0] * scores[1];
  const auto threads = static_cast<int>(
      std::clamp<int64_t>(lists / grain_for(16 * scores[2]), 1, call.settings.threads));
  const Suppression<T> job{op, lists, scores[1], scores[2], op.most_per_class(scores[2]), threads};
  Kernel kernel = call.row_major_kernel("suppression");
  kernel.scratch_bytes = lists * sizeof(int64_t) + threads * job.bytes_per_thread();
  kernel.run = job;
  return kernel;
}

}  // namespace

void implement_suppression(Registry& registry) {
  offer_for_reals<prepare_suppression<float>, prepare_suppression<double>>(registry);
}

}  // namespace tenon::native
