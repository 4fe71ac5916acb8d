#include <algorithm>

#include "backends/native/blocks/product.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/blocks/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/blocks/backward-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace blocks {
namespace {

HWY_INLINE void round_unit(const float* x, RoundedUnit& unit) {
  constexpr int vectors = unit_terms / lanes;
  // As integers, the magnitudes of infinity and NaN are the largest.
  Integers top = hn::Zero(di);
  for (int v = 0; v < vectors; ++v)
    top = hn::Max(top, hn::BitCast(di, hn::Abs(load(x + v * lanes))));
  const UnitRounding rounding(std::bit_cast<float>(hn::ReduceMax(di, top)));
  const hn::Rebind<int8_t, D> bytes;
  Integers sums[] = {hn::Zero(di), hn::Zero(di)};
  for (int v = 0; v < vectors; ++v) {
    const Integers codes = hn::NearestInt(load(x + v * lanes) * all(rounding.inverse));
    hn::StoreU(hn::DemoteTo(bytes, codes), bytes, unit.codes + v * lanes);
    sums[2 * v / vectors] = sums[2 * v / vectors] + codes;
  }
  const auto first = static_cast<float>(hn::ReduceSum(di, sums[0]));
  const auto second = static_cast<float>(hn::ReduceSum(di, sums[1]));
  unit.scale = rounding.scale;
  unit.sum = rounding.scale * (first + second);
  unit.half_sums[0] = rounding.scale * first;
  unit.half_sums[1] = rounding.scale * second;
}

HWY_FLATTEN void round_rows(const BlockProduct& product, Share rows) {
  const int64_t terms = product.terms;
  RoundedUnit* unit = product.rounded + rows.begin * ceil_div(terms, unit_terms);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* const x = product.x + row * terms;
    int64_t k = 0;
    for (; k + unit_terms <= terms; k += unit_terms) round_unit(x + k, *unit++);
    if (k == terms) continue;
    float padded[unit_terms] = {};
    std::copy(x + k, x + terms, padded);
    round_unit(padded, *unit++);
  }
}

/// Walks a task's tiles. `prepare(panel)` comes before those of each pair of panels, and
/// `multiply(row, rows, fetch, sums)` fetches once in each of its `steps`.
template <int MostRows, class Prepare, class Multiply>
HWY_INLINE void for_each_tile(const BlockProduct& product, const BlockTask& task, int64_t steps,
                              const Prepare& prepare, const Multiply& multiply) {
  const int64_t pair_bytes = tile_panels * product.panels.panel_bytes;
  const RowTiles cut(task.rows.end - task.rows.begin, MostRows);
  for (int v = 0; v < bundle_panels; v += tile_panels) {
    const int64_t panel = task.bundle * bundle_panels + v;
    const int64_t next =
        v + tile_panels < bundle_panels ? panel + tile_panels : task.next_bundle * bundle_panels;
    Fetcher fetch(product.weight.data + next * product.panels.panel_bytes, pair_bytes,
                  std::max<int64_t>(cut.count * steps, 1));
    prepare(panel);
    for (int64_t i = 0; i < cut.count; ++i) {
      const int64_t row = task.rows.begin + cut.first_row(i);
      const int64_t rows = cut.first_row(i + 1) - cut.first_row(i);
      V sums[MostRows * tile_panels];
      multiply(row, rows, fetch, sums);
      finish_sums(product, sums, row, rows, panel, tile_panels);
    }
  }
}

/// `multiply(panel, fetch, sums)` takes a task's only row through all panels of its bundle.
template <class Multiply>
HWY_INLINE void take_one_row(const BlockProduct& product, const BlockTask& task,
                             const Multiply& multiply) {
  const int64_t panel = task.bundle * bundle_panels;
  StreamFetcher streams(product, task);
  V sums[bundle_panels];
  multiply(panel, streams, sums);
  finish_sums(product, sums, task.rows.begin, 1, panel, bundle_panels);
}

template <Method With, int Bits, int Group>
void multiply_rounded(const BlockProduct& product, const BlockTask& task) {
  // With VNNI, codes of any width are alike once they are bytes.
  using How = Dot<With, With == Method::vnni ? 8 : Bits, Group>;
  const int64_t units = ceil_div(product.terms, unit_terms);
  const int64_t count = task.rows.end - task.rows.begin;
  if (count == 1) {
    return take_one_row(product, task, [&](int64_t panel, StreamFetcher& fetch, V* sums) HWY_ATTR {
      multiply_packed<How, Bits, 1, bundle_panels>(product, task.rows, panel, fetch, sums);
    });
  }
  if (count <= 2 * packed_rows) {
    int64_t pair = 0;
    return for_each_tile<packed_rows>(
        product, task, units, [&](int64_t panel) { pair = panel; },
        [&](int64_t row, int64_t rows, Fetcher& fetch, V* sums) HWY_ATTR {
          multiply_packed<How, Bits, packed_rows, tile_panels>(product, {row, row + rows}, pair,
                                                               fetch, sums);
        });
  }
  // More rows than that are cut into tiles of at least this many.
  constexpr int fewest = integer_rows / 2 + 1;
  static constexpr auto tiles = table_of<integer_rows - fewest + 1>(
      []<int Index>() { return multiply_unpacked<How, fewest + Index>; });
  auto* const unpacked = static_cast<UnpackedUnit<How>*>(task.scratch);
  for_each_tile<integer_rows>(
      product, task, units,
      [&](int64_t panel) HWY_ATTR { unpack_panels<How, Bits>(product, panel, unpacked); },
      [&](int64_t row, int64_t rows, Fetcher& fetch, V* sums) HWY_ATTR {
        tiles[rows - fewest](product.rounded + row * units, units, unpacked, fetch, sums);
      });
}

/// `values(panel)` gives that panel's, which those of the next follow after `stride`.
template <class T, class Values>
HWY_INLINE void multiply_in_floats(const BlockProduct& product, const BlockTask& task,
                                   int64_t stride, const Values& values) {
  const T* weights = nullptr;
  for_each_tile<float_rows>(
      product, task, product.terms / quad, [&](int64_t panel) HWY_ATTR { weights = values(panel); },
      [&](int64_t row, int64_t rows, Fetcher& fetch, V* sums) HWY_ATTR {
        float_tiles<T>[rows - 1](product.x + row * product.terms, product.terms, product.terms,
                                 weights, stride, fetch, sums);
      });
}

template <class T>
void multiply_dense(const BlockProduct& product, const BlockTask& task) {
  const int64_t stride = product.terms * lanes;
  const auto values = [&](int64_t panel) {
    return reinterpret_cast<const T*>(product.weight.data) + panel * stride;
  };
  if (task.rows.end - task.rows.begin > 1)
    return multiply_in_floats<T>(product, task, stride, values);
  take_one_row(product, task, [&](int64_t panel, StreamFetcher& fetch, V* sums) HWY_ATTR {
    multiply_values<T, 1, bundle_panels>(product.x + task.rows.begin * product.terms, product.terms,
                                         product.terms, values(panel), stride, fetch, sums);
  });
}

void multiply_decoded(const BlockProduct& product, const BlockTask& task) {
  const BlockPanels& panels = product.panels;
  const int64_t stride = panels.units * unit_terms * lanes;
  auto* const values = static_cast<float*>(task.scratch);
  multiply_in_floats<float>(product, task, stride, [&](int64_t panel) HWY_ATTR {
    for (int v = 0; v < tile_panels; ++v) {
      for (int64_t first = 0; first < panels.units; first += slice_units) {
        value_decoder(panels)(panels, product.weight, {panels, product.weight, panel + v, first},
                              values + v * stride + first * unit_terms * lanes, lanes);
      }
    }
    return values;
  });
}

void read_decoded_row(const BlockPanels& panels, const BlockArrays& weight, int64_t row,
                      float* values) {
  HWY_ALIGN float slice[slice_terms * lanes];
  for (int64_t first = 0; first < panels.geometry.terms; first += slice_terms) {
    value_decoder(panels)(panels, weight, {panels, weight, row / lanes, first / unit_terms}, slice,
                          lanes);
    for (int64_t k = 0; k < std::min(slice_terms, panels.geometry.terms - first); ++k)
      values[first + k] = slice[k * lanes + row % lanes];
  }
}

template <class T>
void read_dense_row(const BlockPanels& panels, const BlockArrays& weight, int64_t row,
                    float* values) {
  const auto* panel = reinterpret_cast<const T*>(weight.data + row / lanes * panels.panel_bytes);
  for (int64_t k = 0; k < panels.geometry.terms; ++k)
    values[k] = convert<float>(panel[k * lanes + row % lanes]);
}

template <class T>
BlockLoops dense_loops() {
  return {nullptr, multiply_dense<T>, 0, read_dense_row<T>};
}

template <Method With>
BlockLoops rounded_loops(const BlockPanels& panels) {
  const auto loops = [&]<int Bits, int Group>() -> BlockLoops {
    constexpr int64_t unit_bytes = sizeof(UnpackedUnit<Dot<With, Bits, Group>>);
    return {round_rows, multiply_rounded<With, Bits, Group>, panels.units * unit_bytes,
            read_decoded_row};
  };
  const bool is_whole = panels.group == unit_terms;
  switch (panels.geometry.traits->bits) {
    case 4:
      return is_whole ? loops.template operator()<4, 32>() : loops.template operator()<4, 16>();
    case 5: return loops.template operator()<5, 32>();
    case 6: return loops.template operator()<6, 16>();
    default:
      return is_whole ? loops.template operator()<8, 32>() : loops.template operator()<8, 16>();
  }
}

}  // namespace
}  // namespace blocks

namespace {

BlockLoops target_block_loops(const BlockPanels& panels, bool rounds_x) {
  const BlockGeometry& weight = panels.geometry;
  if (weight.is_dense()) {
    if (weight.dtype == DType::f32) return blocks::dense_loops<float>();
    return weight.dtype == DType::f16 ? blocks::dense_loops<Float16>()
                                      : blocks::dense_loops<BFloat16>();
  }
  if (!rounds_x) {
    return {nullptr, blocks::multiply_decoded,
            blocks::tile_panels * panels.units * unit_terms * blocks::vector_bytes,
            blocks::read_decoded_row};
  }
#if HWY_TARGET == HWY_AVX3
  if (byte_dots() == ByteDots::vnni) return blocks::rounded_loops<Method::vnni>(panels);
#elif HWY_ARCH_ARM_A64
  if (byte_dots() == ByteDots::i8mm) return blocks::rounded_loops<Method::vnni>(panels);
  if (byte_dots() == ByteDots::dotprod) return blocks::rounded_loops<Method::signed_dots>(panels);
#endif
  return blocks::rounded_loops<Method::widening>(panels);
}

void target_multiply_backward(const BackwardProduct& product, const BackwardTask& task) {
  blocks::multiply_backward(product, task);
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {
HWY_EXPORT(target_block_loops);
HWY_EXPORT(target_multiply_backward);
}  // namespace

BlockLoops block_loops(const BlockPanels& panels, bool rounds_x) {
  return HWY_DYNAMIC_DISPATCH(target_block_loops)(panels, rounds_x);
}

BackwardLoop backward_loop() { return HWY_DYNAMIC_POINTER(target_multiply_backward); }

}  // namespace tenon::native
#endif
