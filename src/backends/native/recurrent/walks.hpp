#pragma once

#include <cmath>

#include "backends/native/movement/layouts.hpp"
#include "backends/native/recurrent/cells.hpp"
#include "backends/native/team/team.hpp"
#include "ops/recurrent.hpp"

// Items and directions never meet, so each thread takes some of them through all their steps.

namespace tenon::native {

/// What the walks of one call share, in either direction.
struct Walks {
  /// The rows of the recurrent weight that are multiplied first. A GRU's last gate comes apart.
  int64_t first_width() const { return rule.is_lstm ? g.width : 2 * g.units; }

  /// Without its rows. `peepholes` are those of all passes.
  template <class T>
  CellStep<T> cell_step(const T* peepholes, int64_t pass) const {
    return {g.units, static_cast<T>(rule.clip.value_or(HUGE_VAL)), rule.couple_gates,
            rule.linear_before_reset,
            peepholes == nullptr ? nullptr : peepholes + pass * 3 * g.units};
  }

  void check_lengths(const Buffers& buffers) const;

  CellRule rule;
  RecurrentGeometry g;
  DType length_dtype;
  int threads;
};

/// Some items of one pass.
struct Walk {
  bool is_active(int64_t time, int64_t item) const {
    return lengths == nullptr || time < read_index(lengths, length_dtype, item);
  }
  /// From the first item that is active to the last.
  Share active_span(int64_t time) const;

  int part;
  int64_t pass;
  Share items;
  const void* lengths;
  DType length_dtype;
};

/// Shares the items of all passes among the threads.
void for_each_walk(const Walks& walks, const Buffers& buffers,
                   FunctionRef<void(const Walk& walk)> run);

/// Starts the walk's part of a state [D, N, H] as `initial`, or as zeros if that is null.
void start_state(const Walk& walk, const RecurrentGeometry& g, size_t element_bytes,
                 const void* initial, void* state);

}  // namespace tenon::native
