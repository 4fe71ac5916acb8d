#include "backends/onednn/descs.hpp"

#include "core/log.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::onednn {
namespace {

using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;

/// The tag of a format such as nChw16c, or `undef`.
Tag blocked_tag(const Desc& desc) {
  const int size = desc.layout.block_size;
  if (desc.layout.block_axis != 1 || desc.rank() > 5 || (size != 8 && size != 16) ||
      !desc.has_layout(Layout::blocked(desc.shape, size))) {
    return Tag::undef;
  }
  switch (desc.rank()) {
    case 3: return size == 8 ? Tag::nCw8c : Tag::nCw16c;
    case 4: return size == 8 ? Tag::nChw8c : Tag::nChw16c;
    case 5: return size == 8 ? Tag::nCdhw8c : Tag::nCdhw16c;
    default: return Tag::undef;
  }
}

/// Gives axes of size 1 the strides that oneDNN expects of a well-known format.
Dims tidy_strides(const Desc& desc) {
  const Layout row_major = Layout::row_major(desc.shape);
  const Layout channels_last = Layout::channels_last(desc.shape);
  if (desc.layout == row_major) return row_major.strides;
  if (desc.has_layout(channels_last)) return channels_last.strides;
  if (desc.is_dense()) return desc.dense_layout().strides;
  Dims strides = desc.layout.strides;
  for (size_t axis = 0; axis < desc.rank(); ++axis) {
    if (desc.shape[axis] == 1) strides[axis] = desc.span();
  }
  return strides;
}

}  // namespace

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

Type data_type(DType dtype) {
  switch (dtype) {
    case DType::f32: return Type::f32;
    case DType::bf16: return Type::bf16;
    case DType::f16: return Type::f16;
    case DType::i8: return Type::s8;
    case DType::u8: return Type::u8;
    case DType::i32: return Type::s32;
    default: fail<Declined>("does not support ", dtype);
  }
}

void require_fast_floats(DType dtype) {
  if (dtype == DType::f32) return;
  decline_unless(dtype == DType::bf16 || dtype == DType::f16, "does not support ", dtype);
  if (dtype == DType::bf16 ? cpu().bf16 : cpu().f16) return;
  const std::string reason = text("this CPU has no ", dtype, " instructions");
  warn_once(reason, text(reason, ", so ", dtype, " arrays are computed in f32, and are no faster"));
  fail<Declined>(reason);
}

void decline_slow_bf16_layer(const Call& call, int64_t uses_per_weight) {
  // With fewer uses the time goes into reading the weights, which in bf16 are half the bytes.
  constexpr int64_t least_uses = 16;
  if (call.inputs[0].dtype != DType::bf16 || call.training || uses_per_weight < least_uses ||
      call.settings.backend == Backend::onednn || !cpu().has_slow_bf16()) {
    return;
  }
  const std::string reason = "without AMX this CPU multiplies bf16 more slowly than f32";
  warn_once(reason, text(reason, ", so large layers are computed in f32, at about its speed"));
  fail<Declined>(reason);
}

dnnl::memory::dims dims_of(const Dims& dims, int64_t offset) {
  dnnl::memory::dims result;
  for (const int64_t value : dims) result.push_back(value + offset);
  return result;
}

MemoryDesc describe(const Desc& desc) {
  if (!desc) return {};
  if (desc.rank() == 0) return describe({1}, desc.dtype);
  decline_unless(desc.span_bytes() <= INT32_MAX, "is not safe on arrays of 2 GiB or more");
  if (desc.layout.is_blocked()) {
    const Tag tag = blocked_tag(desc);
    decline_unless(tag != Tag::undef, "has no format for ", to_string(desc));
    return {dims_of(desc.shape), data_type(desc.dtype), tag};
  }
  decline_unless(!desc.overlaps_itself(), "cannot read a broadcast view");
  const MemoryDesc described(dims_of(desc.shape), data_type(desc.dtype),
                             dims_of(tidy_strides(desc)), true);
  decline_unless(described.get(true) != nullptr, "has no format for ", to_string(desc));
  return described;
}

MemoryDesc describe(const Shape& shape, DType dtype) { return describe(Desc(shape, dtype)); }

MemoryDesc describe_any(const Shape& shape, DType dtype) {
  return {describe(shape, dtype).get_dims(), data_type(dtype), Tag::any};
}

Layout layout_of(const MemoryDesc& desc) {
  decline_unless(
      desc.get_format_kind() == dnnl::memory::format_kind::blocked && desc.get_inner_nblks() <= 1,
      "chose a format that only it can read");
  Layout layout{Dims::of(desc.get_strides())};
  if (desc.get_inner_nblks() == 1) {
    layout.block_axis = static_cast<int>(desc.get_inner_idxs()[0]);
    layout.block_size = static_cast<int>(desc.get_inner_blks()[0]);
  }
  return layout;
}

Layout layout_like(const Desc& model, const Shape& shape) {
  if (model.layout.is_blocked()) {
    const bool keeps_blocks = blocked_tag(model) != Tag::undef && shape.size() == model.rank();
    return keeps_blocks ? Layout::blocked(shape, model.layout.block_size)
                        : Layout::channels_last(shape);
  }
  const Desc dense = model.with(model.dense_layout());
  // An array that is both, having one channel or one pixel, gets the faster family.
  const bool is_channels_last = model.rank() >= 3 && model.rank() <= 5 && dense.is_channels_last();
  return is_channels_last ? Layout::channels_last(shape) : Layout::row_major(shape);
}

Desc familiar(const Desc& desc) { return desc ? desc.with(layout_like(desc, desc.shape)) : desc; }

}  // namespace tenon::onednn
