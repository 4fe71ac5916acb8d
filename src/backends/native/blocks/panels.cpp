#include "backends/native/blocks/panels.hpp"

#include <cstring>

#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"

namespace tenon::native {
namespace {

/// Writes the fields of one block into one lane.
class LaneWriter {
 public:
  LaneWriter(uint8_t* block, int64_t lane, int64_t lanes)
      : vector_(block), lane_(lane), lanes_(lanes) {}

  template <class T>
  void put(T field) {
    std::memcpy(vector_ + lane_ * sizeof field, &field, sizeof field);
    vector_ += lanes_ * sizeof field;
  }

  void put_header(const BlockTraits& traits, const BlockFields& fields) {
    put(fields.factor);
    if (traits.has_base()) put(fields.base);
    const int groups = traits.values / traits.group;
    for (int g = 0; traits.has_group_factors() && g < groups; ++g) put(fields.group_factors[g]);
    for (int g = 0; traits.has_group_bases() && g < groups; ++g) put(fields.group_bases[g]);
  }

  void put_unit(const uint8_t* codes, int bits) {
    uint32_t quads[8];
    std::memcpy(quads, codes, sizeof quads);
    if (bits == 8) {
      for (const uint32_t each : quads) put(each);
      return;
    }
    constexpr uint32_t nibbles = 0x0F0F0F0F;
    for (int q = 0; q < 8; q += 2) put((quads[q] & nibbles) | (quads[q + 1] & nibbles) << 4);
    const int extra = bits - 4;
    for (int word = 0; word < extra; ++word) {
      uint32_t high = 0;
      for (int q = 0; q < 8 / extra; ++q) high |= (quads[4 * word + q] >> 4 & nibbles) << extra * q;
      put(high);
    }
  }

 private:
  uint8_t* vector_;
  int64_t lane_;
  int64_t lanes_;
};

void pack_row_of_blocks(const BlockPanels& to, const uint8_t* row, int64_t lane, uint8_t* panel) {
  const BlockGeometry& from = to.geometry;
  const BlockTraits& traits = *from.traits;
  BlockFields fields{};
  for (int64_t block = 0; block < to.units / to.block_units; ++block) {
    LaneWriter writer(panel + block * to.block_bytes, lane, to.lanes);
    if (from.has_scales_apart()) {
      for (int64_t j = 0, k = block * unit_terms; j < unit_terms; ++j, ++k)
        fields.codes[j] = k < from.terms ? from.packed_code(row, k) : 0;
    } else {
      traits.read(row + block * traits.bytes, fields);
      writer.put_header(traits, fields);
    }
    for (int64_t unit = 0; unit < to.block_units; ++unit)
      writer.put_unit(&fields.codes[unit * unit_terms], traits.bits);
  }
}

/// A packing of `panel_bytes` for each panel, in which `pack_row(source, row, lane, panel)` fills
/// one lane.
template <class PackRow>
std::shared_ptr<const Packing> lane_by_lane(const BlockPanels& panels, std::string_view part,
                                            int64_t panel_bytes, PackRow pack_row) {
  const auto pack = [=](const void* source, void* packed) {
    parallel_for(panels.panels, grain_for(panel_bytes), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        uint8_t* const panel = static_cast<uint8_t*>(packed) + index * panel_bytes;
        const int64_t first = index * panels.lanes;
        const int64_t filled = std::min(panels.lanes, panels.geometry.rows - first);
        if (filled < panels.lanes) std::memset(panel, 0, panel_bytes);
        for (int64_t lane = 0; lane < filled; ++lane) pack_row(source, first + lane, lane, panel);
      }
    });
  };
  return std::make_shared<const Packing>(Packing{
      Form::of<BlockPanels>(std::string(part), panels.geometry.format, panels.lanes, panel_bytes),
      static_cast<size_t>(panels.panels * panel_bytes), pack});
}

/// For a matrix of T with `count` elements in each row.
template <class T>
std::shared_ptr<const Packing> transposed_in_panels(const BlockPanels& panels, int64_t count) {
  const int64_t lanes = panels.lanes;
  return lane_by_lane(panels, "elements", count * lanes * sizeof(T),
                      [=](const void* source, int64_t row, int64_t lane, uint8_t* panel) {
                        const T* const from = static_cast<const T*>(source) + row * count;
                        T* const to = reinterpret_cast<T*>(panel) + lane;
                        for (int64_t k = 0; k < count; ++k) to[k * lanes] = from[k];
                      });
}

std::shared_ptr<const Packing> zero_points_in_panels(const BlockPanels& panels) {
  const BlockGeometry from = panels.geometry;
  if (from.zero_points == BlockGeometry::ZeroPoints::floats)
    return transposed_in_panels<float>(panels, from.blocks());
  const int64_t lanes = panels.lanes;
  return lane_by_lane(panels, "zero points", from.blocks() * lanes,
                      [=](const void* source, int64_t row, int64_t lane, uint8_t* panel) {
                        for (int64_t i = 0; i < from.blocks(); ++i)
                          panel[i * lanes + lane] =
                              static_cast<uint8_t>(from.zero_point(source, row, i));
                      });
}

}  // namespace

BlockPanels::BlockPanels(const BlockGeometry& weight, int64_t lane_count)
    : geometry(weight),
      lanes(lane_count),
      panels(round_up(ceil_div(weight.rows, lanes), panels_in_bundle(lanes))),
      units(ceil_div(weight.terms, unit_terms)),
      group(weight.traits->group),
      panel_bytes(weight.row_bytes * lanes) {
  if (weight.is_dense()) return;
  const BlockTraits& traits = *weight.traits;
  if (weight.has_scales_apart()) {
    group = static_cast<int>(std::min(weight.block, unit_terms));
  } else {
    block_units = traits.values / unit_terms;
    const int lists = int{traits.has_group_factors()} + int{traits.has_group_bases()};
    header_bytes = lanes * ((traits.has_base() ? 4 : 2) + lists * traits.values / group);
  }
  block_bytes = header_bytes + block_units * unit_bytes();
  panel_bytes = units / block_units * block_bytes;
}

void BlockPanels::ask_for(Kernel& kernel, size_t weight, size_t scales) const {
  if (geometry.is_dense()) {
    kernel.inputs[weight].packing = is_half(geometry.dtype)
                                        ? transposed_in_panels<uint16_t>(*this, geometry.terms)
                                        : transposed_in_panels<float>(*this, geometry.terms);
    return;
  }
  kernel.inputs[weight].packing = lane_by_lane(
      *this, "blocks", panel_bytes,
      [to = *this](const void* source, int64_t row, int64_t lane, uint8_t* panel) {
        pack_row_of_blocks(to, static_cast<const uint8_t*>(source) + row * to.geometry.row_bytes,
                           lane, panel);
      });
  if (!geometry.has_scales_apart()) return;
  widen_scales(kernel, scales);
  kernel.inputs[scales].packing = transposed_in_panels<float>(*this, geometry.blocks());
  if (kernel.inputs[scales + 1].desc)
    kernel.inputs[scales + 1].packing = zero_points_in_panels(*this);
}

void widen_scales(Kernel& kernel, size_t scales) {
  for (KernelInput& input : std::span(kernel.inputs).subspan(scales, 2)) {
    if (input.desc && is_half(input.desc.dtype)) input.desc.dtype = DType::f32;
    input.is_weight = true;
  }
}

}  // namespace tenon::native
