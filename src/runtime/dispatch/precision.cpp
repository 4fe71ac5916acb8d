#include "runtime/dispatch/precision.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/settings.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/recording.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {
namespace {

using Mixing = OpTraits::Mixing;

bool is_mixable(const Desc& desc) {
  return desc && (desc.dtype == DType::f32 || desc.dtype == DType::bf16);
}

bool is_parameter(const Op& op, size_t input) {
  return op.traits().parameters.contains(op.names().inputs[input]);
}

DType working_dtype(const Op& op, DescSpan inputs) {
  const Mixing mixing = op.traits().mixing;
  if (mixing == Mixing::product) return DType::bf16;
  if (mixing == Mixing::f32) return DType::f32;
  int64_t largest_low = -1;
  int64_t smallest_full = INT64_MAX;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_mixable(inputs[i]) || is_parameter(op, i)) continue;
    if (inputs[i].dtype == DType::bf16)
      largest_low = std::max(largest_low, inputs[i].size());
    else
      smallest_full = std::min(smallest_full, inputs[i].size());
  }
  const bool may_mask = smallest_full < largest_low && mixing == Mixing::masker;
  return largest_low < 0 || may_mask ? DType::f32 : DType::bf16;
}

std::vector<DType> dtypes_for(DType working, const Op& op, DescSpan inputs) {
  const auto is_other_float = [](const Desc& desc) {
    return desc && is_floating(desc.dtype) && !is_mixable(desc);
  };
  const bool applies = op.as<Copy>() == nullptr && std::ranges::none_of(inputs, is_other_float);
  std::vector<DType> dtypes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_cast =
        applies && is_mixable(inputs[i]) && (working == DType::f32 || !is_parameter(op, i));
    dtypes.push_back(is_cast ? working : inputs[i].dtype);
  }
  return dtypes;
}

/// The cast lives with the weight's storage as a packed copy does, and so until the next write.
NDArray remembered_cast(const NDArray& weight) {
  Storage& storage = storage_of(weight);
  const View& view = inside(weight).view;
  std::shared_ptr<NDArray> kept = storage.find_cast(view);
  if (!kept) {
    kept = std::make_shared<NDArray>(weight.detach().astype(DType::bf16));
    storage.remember_cast(view, kept);
  }
  NDArray cast = kept->detach();
  if (weight.requires_grad() && is_recording_gradients()) {
    finish_recording(begin_recording(OpOf(Copy{DType::bf16}), {weight}, {}), {&cast, 1}, {});
  }
  return cast;
}

}  // namespace

bool can_lower_precision() {
  static const bool is_forced = [] {
    const std::string_view value = environment_variable("TENON_FORCE_BF16");
    require(value.empty() || value == "0" || value == "1",
            "TENON_FORCE_BF16 must be 0 or 1, but is '", value, "'");
    return value == "1";
  }();
  if (is_forced) return true;
  const bool in_hardware = cpu().bf16;
  static constinit std::atomic<bool> has_warned = false;
  if (!in_hardware && !has_warned.exchange(true)) {
    warn_once("precision",
              "precision bf16 needs oneDNN and a CPU with AVX512-BF16 or AMX, so f32 is used");
  }
  return in_hardware;
}

std::vector<DType> mixed_dtypes(const Op& op, DescSpan inputs) {
  return dtypes_for(working_dtype(op, inputs), op, inputs);
}

Arrays cast_for_mixed_precision(const Op& op, ArraySpan inputs, const NDArray& given) {
  Arrays cast(inputs.begin(), inputs.end());
  Descs descs;
  for (const NDArray& input : inputs) {
    descs.push_back(input.defined() ? Desc(input.shape(), input.dtype()) : Desc());
  }
  DType working = working_dtype(op, descs);
  if (given.defined() && is_floating(given.dtype())) {
    working = given.dtype();
    const bool may_narrow = working == DType::bf16 && op.traits().mixing != Mixing::f32;
    if (working != DType::f32 && !may_narrow) return cast;
  }
  const std::vector<DType> dtypes = dtypes_for(working, op, descs);
  for (size_t i = 0; i < cast.size(); ++i) {
    if (!descs[i] || dtypes[i] == descs[i].dtype) continue;
    const bool is_weight = dtypes[i] == DType::bf16 && inside(cast[i]).storage &&
                           op.traits().weights.contains(op.names().inputs[i]);
    cast[i] = is_weight ? remembered_cast(cast[i]) : cast[i].astype(dtypes[i]);
  }
  return cast;
}

}  // namespace tenon
