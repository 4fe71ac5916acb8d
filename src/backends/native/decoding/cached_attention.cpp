// Shares attention over caches among threads. stretch.hpp has the method.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/native/decoding/pages.hpp"
#include "backends/native/decoding/stretch.hpp"
#include "backends/native/team/tasks.hpp"
#include "backends/native/team/team.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// The queries of one task, which meet a stretch while it is in cache.
constexpr int64_t task_queries = 48;

/// What a call's shapes decide.
struct CachedCall {
  CachedCall(const CachedAttention& attention, const Call& call, Kernel& kernel)
      : op(attention),
        queries(HeadRows::ask_for(kernel, call, 0)),
        keys(HeadRows::ask_for(kernel, call, 1)),
        values(HeadRows::ask_for(kernel, call, 2)),
        dtype(call.inputs.back().dtype),
        rows(call.inputs[0].shape[0]),
        key_heads(call.inputs[1].shape[1]),
        sharing(call.inputs[0].shape[1] / key_heads),
        head_size(call.inputs[0].shape[2]),
        task_rows(std::max<int64_t>(task_queries / sharing, 1)),
        most_threads(call.settings.threads),
        loops(stretch_loops(dtype)),
        write(position_writer(dtype)) {
    int64_t longest = 0;
    for (const Desc& cache : std::span(call.inputs).subspan(CachedAttention::first_cache))
      longest = std::max(longest, caches.emplace_back(cache.shape).positions() + rows);
    const int64_t sequences = std::ssize(caches);
    const int64_t whole_tasks = std::max(sequences, ceil_div(rows, task_rows)) * key_heads;
    if (most_threads > 1 && whole_tasks < 4 * most_threads && rows <= task_rows)
      kept_parts = ceil_div(longest, stretch_keys);

    const int64_t part_bytes = part_floats(head_size) * sizeof(float);
    const int64_t tail_pages = rows / page_positions + 2 * sequences;
    tail_start = round_up((sequences + 1) * static_cast<int64_t>(sizeof(Sequence)), 64);
    part_start = tail_start + round_up(tail_pages * 2 * key_heads * page_bytes(), 64);
    own_start = part_start + round_up(rows * heads() * kept_parts * part_bytes, 64);
    own_bytes = round_up((task_rows * sharing + StretchLoops::most_queries) * part_bytes, 64);
  }

  /// What a run's spans decide.
  struct Sequence {
    int64_t past;
    int64_t rows;
    int64_t first_row;
    int64_t first_task;
    int64_t first_stretch;
    int64_t tasks_per_head;
    /// A small cache of the pages from the one that `past` falls in, with the new rows written.
    void* tail;
  };

  int64_t heads() const { return key_heads * sharing; }
  int64_t page_bytes() const {
    return page_positions * head_size * static_cast<int64_t>(size_of(dtype));
  }

  CachedAttention op;
  HeadRows queries;
  HeadRows keys;
  HeadRows values;
  DType dtype;
  int64_t rows;
  int64_t key_heads;
  int64_t sharing;  ///< The query heads of one key head.
  int64_t head_size;
  int64_t task_rows;
  int most_threads;
  StretchLoops loops;
  PositionWriter write;
  std::vector<CacheGeometry> caches;
  /// With too few queries to go round, each stretch is a task, and each query keeps this many
  /// parts.
  int64_t kept_parts = 0;
  int64_t tail_start;
  int64_t part_start;
  int64_t own_start;
  int64_t own_bytes;
};

class CachedRun {
 public:
  CachedRun(const CachedCall& call, const Buffers& buffers)
      : call_(call),
        buffers_(buffers),
        scratch_(static_cast<std::byte*>(buffers.scratch)),
        sequences_(static_cast<Sequence*>(buffers.scratch), call.caches.size()) {
    const auto* spans = buffers.in<int64_t>(3);
    CachedAttention::check_spans(spans, call.caches, call.rows);
    int64_t row = 0;
    std::byte* tail = scratch_ + call.tail_start;
    for (Sequence& sequence : sequences_) {
      sequence = {spans[0], spans[1], row, task_count_, first_stretch(spans[0]), 0, tail};
      const int64_t end = sequence.past + sequence.rows;
      sequence.tasks_per_head = call.kept_parts == 0 || sequence.rows == 0
                                    ? ceil_div(sequence.rows, call.task_rows)
                                    : ceil_div(end, stretch_keys) - sequence.first_stretch;
      task_count_ += sequence.tasks_per_head * call.key_heads;
      products_ += sequence.rows * (end - call.op.first_visible(sequence.past));
      row += sequence.rows;
      tail += tail_of(sequence).size() * size_of(call.dtype);
      spans += 2;
    }
  }

  void run() const {
    const int64_t tails = std::ssize(sequences_) * call_.key_heads;
    const int64_t rows = call_.rows / std::ssize(sequences_);
    const auto parts = static_cast<int>(std::max<int64_t>(rows / page_positions, 1));
    parallel_for(tails * parts, grain_for(4 * call_.head_size * (rows / parts + 8)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) {
                     const int64_t index = i / parts / call_.key_heads;
                     const int64_t pages = tail_of(sequences_[index]).pages;
                     write_tail(index, i / parts % call_.key_heads,
                                share_of(pages, static_cast<int>(i % parts), parts));
                   }
                 });
    const int64_t worth = products_ / grain_for(call_.heads() * call_.head_size / 2);
    const int threads = std::max(static_cast<int>(std::min<int64_t>(worth, call_.most_threads)), 1);
    Tasks tasks(task_count_, threads);
    parallel(threads, [&](int thread, int /*team*/) {
      while (const std::optional<int64_t> task = tasks.next(thread)) run_task(*task, thread);
    });
    if (call_.kept_parts > 0) merge_kept_parts();
  }

 private:
  using Sequence = CachedCall::Sequence;

  int64_t first_stretch(int64_t position) const {
    return call_.op.first_visible(position) / stretch_keys;
  }
  const void* cache_of(int64_t sequence) const {
    return buffers_.inputs[CachedAttention::first_cache + sequence];
  }
  CacheGeometry tail_of(const Sequence& sequence) const {
    CacheGeometry tail = call_.caches[0];
    tail.pages = ceil_div(sequence.past % page_positions + sequence.rows, page_positions);
    return tail;
  }
  float* own_parts(int thread) const {
    return reinterpret_cast<float*>(scratch_ + call_.own_start + thread * call_.own_bytes);
  }
  float* kept_part(int64_t row, int64_t head, int64_t stretch) const {
    const int64_t index = (row * call_.heads() + head) * call_.kept_parts + stretch;
    return reinterpret_cast<float*>(scratch_ + call_.part_start) + index * floats_;
  }
  void clear(float* total) const {
    std::fill_n(total, floats_, 0.0F);
    total[call_.head_size] = -INFINITY;
  }
  void finish(const float* total, int64_t row, int64_t head) const {
    call_.loops.finish(total, buffers_.out() + (row * call_.heads() + head) * call_.head_size,
                       call_.head_size);
  }

  void write_tail(int64_t index, int64_t head, Share pages) const {
    const Sequence& sequence = sequences_[index];
    if (sequence.rows == 0 || pages.begin == pages.end) return;
    const CacheGeometry tail = tail_of(sequence);
    const int64_t kept = sequence.past % page_positions;
    const auto in_tail = [&](int64_t offset) {
      return advanced(sequence.tail, offset, call_.dtype);
    };
    // Lanes past the last key are multiplied too, and should hold no slow denormal.
    if (pages.end == tail.pages)
      std::memset(in_tail(tail.key_page(head, tail.pages - 1)), 0, call_.page_bytes());
    if (kept > 0 && pages.begin == 0) {
      const CacheGeometry& cache = call_.caches[index];
      const int64_t page = sequence.past / page_positions;
      std::memcpy(in_tail(tail.key_page(head, 0)),
                  advanced(cache_of(index), cache.key_page(head, page), call_.dtype),
                  call_.page_bytes());
      std::memcpy(in_tail(tail.value_page(head, 0)),
                  advanced(cache_of(index), cache.value_page(head, page), call_.dtype),
                  call_.page_bytes() / page_positions * kept);
    }
    const int64_t end = std::min(sequence.rows, pages.end * page_positions - kept);
    for (int64_t i = std::max<int64_t>(pages.begin * page_positions - kept, 0); i < end; ++i) {
      const int64_t row = sequence.first_row + i;
      call_.write(tail, sequence.tail, head, kept + i, call_.keys.at(buffers_, row, head),
                  call_.values.at(buffers_, row, head));
    }
  }

  KeyStretch stretch_of(int64_t index, int64_t head, int64_t number) const {
    const Sequence& sequence = sequences_[index];
    const CacheGeometry tail = tail_of(sequence);
    const int64_t whole_pages = sequence.past / page_positions;
    KeyStretch stretch{.head_size = call_.head_size, .scale = scale_};
    for (int64_t i = 0; i < stretch_pages; ++i) {
      int64_t page = std::min(number * stretch_pages + i, whole_pages + tail.pages - 1);
      const bool is_cached = page < whole_pages;
      const CacheGeometry& geometry = is_cached ? call_.caches[index] : tail;
      const void* const base = is_cached ? cache_of(index) : sequence.tail;
      if (!is_cached) page -= whole_pages;
      stretch.keys[i] = advanced(base, geometry.key_page(head, page), call_.dtype);
      stretch.values[i] = advanced(base, geometry.value_page(head, page), call_.dtype);
    }
    return stretch;
  }

  /// Takes the queries of some rows through one stretch, a tile at a time. `place(query, slot)`
  /// says where the part of a query goes, and `done(query, part)` is told if it saw any key.
  template <class Place, class Done>
  void attend(int64_t index, int64_t head, Share rows, int64_t number, const Place& place,
              const Done& done) const {
    const Sequence& sequence = sequences_[index];
    const KeyStretch stretch = stretch_of(index, head, number);
    const KeyStretch next = stretch_of(index, head, number + 1);
    const int64_t count = (rows.end - rows.begin) * call_.sharing;
    const int tiles = static_cast<int>(ceil_div(count, StretchLoops::most_queries));
    const auto within = [&](int64_t key) {
      return std::clamp<int64_t>(key - number * stretch_keys, 0, stretch_keys);
    };
    for (int tile = 0; tile < tiles; ++tile) {
      const Share own = share_of(count, tile, tiles);
      std::array<StretchQuery, StretchLoops::most_queries> queries{};
      for (int64_t i = own.begin; i < own.end; ++i) {
        const int64_t row = rows.begin + i / call_.sharing;
        const int64_t position = sequence.past + row;
        queries[i - own.begin] = {call_.queries.at(buffers_, sequence.first_row + row,
                                                   head * call_.sharing + i % call_.sharing),
                                  within(call_.op.first_visible(position)), within(position + 1),
                                  place(i, i - own.begin)};
      }
      call_.loops.attend(stretch, std::span(queries).first(own.end - own.begin),
                         tile == 0 ? &next : nullptr);
      for (int64_t i = own.begin; i < own.end; ++i) {
        const StretchQuery& query = queries[i - own.begin];
        if (query.first_key < query.end_key) done(i, query.part);
      }
    }
  }

  void run_task(int64_t task, int thread) const {
    const auto found = std::ranges::upper_bound(sequences_, task, {}, &Sequence::first_task) - 1;
    const Sequence& sequence = *found;
    const int64_t index = found - sequences_.begin();
    const int64_t head = (task - sequence.first_task) / sequence.tasks_per_head;
    const int64_t number = (task - sequence.first_task) % sequence.tasks_per_head;
    const int64_t sharing = call_.sharing;
    if (call_.kept_parts > 0) {
      const int64_t stretch = sequence.first_stretch + number;
      const auto place = [&](int64_t query, int64_t /*slot*/) {
        return kept_part(sequence.first_row + query / sharing, head * sharing + query % sharing,
                         stretch);
      };
      return attend(index, head, {0, sequence.rows}, stretch, place, [](int64_t, const float*) {});
    }

    const int64_t first = from_both_ends(number, sequence.tasks_per_head) * call_.task_rows;
    const Share rows = {first, std::min(sequence.rows, first + call_.task_rows)};
    const int64_t count = (rows.end - rows.begin) * sharing;
    float* const totals = own_parts(thread);
    for (int64_t query = 0; query < count; ++query) clear(totals + query * floats_);
    for (int64_t stretch = first_stretch(sequence.past + rows.begin);
         stretch * stretch_keys < sequence.past + rows.end; ++stretch) {
      attend(
          index, head, rows, stretch,
          [&](int64_t /*query*/, int64_t slot) { return totals + (count + slot) * floats_; },
          [&](int64_t query, const float* part) {
            call_.loops.merge(part, totals + query * floats_, call_.head_size);
          });
    }
    for (int64_t query = 0; query < count; ++query) {
      finish(totals + query * floats_, sequence.first_row + rows.begin + query / sharing,
             head * sharing + query % sharing);
    }
  }

  void merge_kept_parts() const {
    float* const total = own_parts(0);
    for (const Sequence& sequence : sequences_) {
      for (int64_t i = 0; i < sequence.rows * call_.heads(); ++i) {
        const int64_t row = sequence.first_row + i / call_.heads();
        const int64_t position = sequence.past + i / call_.heads();
        clear(total);
        for (int64_t stretch = first_stretch(position); stretch * stretch_keys <= position;
             ++stretch)
          call_.loops.merge(kept_part(row, i % call_.heads(), stretch), total, call_.head_size);
        finish(total, row, i % call_.heads());
      }
    }
  }

  const CachedCall& call_;
  const Buffers& buffers_;
  std::byte* scratch_;
  std::span<Sequence> sequences_;
  int64_t floats_ = part_floats(call_.head_size);
  float scale_ = static_cast<float>(call_.op.scale_for(call_.head_size));
  int64_t task_count_ = 0;
  int64_t products_ = 0;  ///< Of a query and a key, in one head.
};

Kernel prepare_cached_attention(const CachedAttention& op, const Call& call) {
  Kernel kernel = call.row_major_kernel("pages");
  kernel.outputs[0].desc.dtype = DType::f32;
  const CachedCall shapes(op, call, kernel);
  kernel.scratch_bytes = shapes.own_start + shapes.most_threads * shapes.own_bytes;
  kernel.held_bytes = shapes.caches.size() * sizeof(CacheGeometry);
  kernel.run = [shapes](const Buffers& buffers) { CachedRun(shapes, buffers).run(); };
  return kernel;
}

}  // namespace

void implement_cached_attention(Registry& registry) {
  registry.implement(Backend::native, prepare_cached_attention);
}

}  // namespace tenon::native
