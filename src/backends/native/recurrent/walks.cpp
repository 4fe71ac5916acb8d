#include "backends/native/recurrent/walks.hpp"

#include <algorithm>
#include <cstring>

namespace tenon::native {

void Walks::check_lengths(const Buffers& buffers) const {
  const void* const lengths = buffers.inputs[RecurrentInput::lengths];
  for (int64_t item = 0; item < g.items && lengths != nullptr; ++item)
    g.checked_length(read_index(lengths, length_dtype, item));
}

Share Walk::active_span(int64_t time) const {
  Share span = items;
  while (span.begin < span.end && !is_active(time, span.begin)) ++span.begin;
  while (span.begin < span.end && !is_active(time, span.end - 1)) --span.end;
  return span;
}

void for_each_walk(const Walks& walks, const Buffers& buffers,
                   FunctionRef<void(const Walk& walk)> run) {
  const RecurrentGeometry& g = walks.g;
  share_out(walks.threads, g.passes * g.items, [&](int part, Share states) {
    for (int64_t pass = 0; pass < g.passes; ++pass) {
      const Share items{std::max<int64_t>(states.begin - pass * g.items, 0),
                        std::min(states.end - pass * g.items, g.items)};
      if (items.begin < items.end)
        run({part, pass, items, buffers.inputs[RecurrentInput::lengths], walks.length_dtype});
    }
  });
}

void start_state(const Walk& walk, const RecurrentGeometry& g, size_t element_bytes,
                 const void* initial, void* state) {
  const size_t row = g.units * element_bytes;
  const size_t first = (walk.pass * g.items + walk.items.begin) * row;
  const size_t bytes = (walk.items.end - walk.items.begin) * row;
  std::byte* const to = static_cast<std::byte*>(state) + first;
  if (initial == nullptr)
    std::memset(to, 0, bytes);
  else
    std::memcpy(to, static_cast<const std::byte*>(initial) + first, bytes);
}

}  // namespace tenon::native
