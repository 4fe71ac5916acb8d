#include <algorithm>
#include <cstring>

#include "backends/native/int8/layer.hpp"

namespace tenon::native {
namespace {

/// Up to four terms of `count` channels, and where they go.
struct Quads {
  const uint8_t* from;
  int64_t channel_stride;
  int64_t term_stride;
  int64_t count;
  int64_t terms;
};

void pack_quads(const Quads& quads, uint32_t flips, uint32_t* __restrict to) {
  const auto [from, channel_stride, term_stride, count, terms] = quads;
  if (terms == quad && term_stride == 1) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i, from + i * channel_stride, quad);
  } else if (terms == quad && channel_stride == 1) {
    auto* bytes = reinterpret_cast<uint8_t*>(to);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < quad; ++k) bytes[i * quad + k] = from[k * term_stride + i];
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = flips;
      for (int64_t k = 0; k < terms; ++k)
        reinterpret_cast<uint8_t*>(to + i)[k] = from[i * channel_stride + k * term_stride];
    }
  }
  for (int64_t i = 0; i < count; ++i) to[i] ^= flips;
}

/// Of four signed bytes.
uint32_t sum_of(uint32_t bytes) {
  const uint32_t raised = bytes ^ 0x80808080U;
  const uint32_t pairs = (raised & 0x00FF00FFU) + (raised >> 8 & 0x00FF00FFU);
  return (pairs & 0xFFFFU) + (pairs >> 16) - 4 * 128;
}

void pack_panel(const Panels& panels, Quads quads, uint32_t flips, uint32_t* to) {
  const int64_t width = round_up(quads.count, panels.lanes);
  uint32_t* __restrict const sums = to + panels.quads() * width;
  std::fill_n(sums, width, 0);
  auto* order = reinterpret_cast<int32_t*>(to + (panels.quads() + 1) * width);
  for (int64_t segment = 0; segment < panels.segments; ++segment) {
    uint32_t* const first = to;
    for (int64_t k = 0; k < panels.segment_terms; k += quad, to += width) {
      quads.terms = std::min(quad, panels.segment_terms - k);
      pack_quads(quads, flips, to);
      std::fill(to + quads.count, to + width, 0);
      for (int64_t i = 0; i < width; ++i) sums[i] += sum_of(to[i]);
      quads.from += quads.terms * quads.term_stride;
    }
    if (panels.is_ordered) write_order(first, ceil_div(panels.segment_terms, quad), width, order);
    order += panels.segment_order();
  }
}

}  // namespace

std::shared_ptr<const Packing> Panels::packing(DType dtype, bool is_transposed) const {
  Packing packing{Form::of<Panels>(matrices, channels, segments, segment_terms, lanes, width,
                                   is_transposed, is_ordered),
                  static_cast<size_t>(offset(matrices, 0))};
  packing.pack = [*this, dtype, is_transposed](const void* weight, void* packed) {
    const int64_t channel_stride = is_transposed ? 1 : terms();
    const auto pack = [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t matrix = task / per_matrix();
        const int64_t panel = task % per_matrix();
        const uint8_t* first = static_cast<const uint8_t*>(weight) + matrix * channels * terms() +
                               panel * width * channel_stride;
        pack_panel(*this,
                   {first, channel_stride, is_transposed ? channels : 1,
                    std::min(width, channels - panel * width)},
                   dtype == DType::u8 ? 0x80808080U : 0,
                   static_cast<uint32_t*>(packed) + offset(matrix, panel) / quad);
      }
    };
    parallel_for(matrices * per_matrix(), grain_for(terms() * width), pack);
  };
  return std::make_shared<const Packing>(std::move(packing));
}

}  // namespace tenon::native
