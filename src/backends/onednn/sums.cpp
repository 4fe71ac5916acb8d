#include "backends/onednn/sums.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "core/copy.hpp"
#include "core/inline_vector.hpp"
#include "core/shapes.hpp"

namespace tenon::onednn {
namespace {

/// Scratch holds that of a part's kernel, then one result widened, then the total of each result.
struct BatchSum {
  void operator()(const Buffers& buffers) const {
    for (int64_t first = 0; first < inputs[0].shape[0]; first += images) {
      InlineVector<const void*> sources(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) {
        const size_t image_bytes = inputs[i].layout.strides[0] * size_of(inputs[i].dtype);
        sources.push_back(buffers.in<std::byte>(i) + first * image_bytes);
      }
      const Kernel& kernel = first + images <= inputs[0].shape[0] ? whole : rest;
      kernel.run({sources.data(), buffers.outputs, buffers.scratch});
      for_each_result(buffers, [&](const Desc& desc, void* result, const Desc& wide, void* total) {
        void* const widened = first == 0 ? total : scratch_at(buffers, 0);
        copy_elements(desc, result, wide, widened);
        if (first > 0) add_elements(wide, widened, wide, total);
      });
    }
    for_each_result(buffers, [](const Desc& desc, void* result, const Desc& wide, void* total) {
      copy_elements(wide, total, desc, result);
    });
  }

  void for_each_result(const Buffers& buffers,
                       FunctionRef<void(const Desc&, void*, const Desc&, void*)> visit) const {
    for (size_t i = 0; i < whole.outputs.size(); ++i) {
      const Desc& desc = whole.outputs[i].desc;
      if (whole.outputs[i].skipped) continue;
      visit(desc, buffers.outputs[i], {desc.shape, DType::f64}, scratch_at(buffers, i + 1));
    }
  }

  size_t offset_of_slot(size_t slot) const {
    const size_t own = std::max(whole.scratch_bytes, rest.scratch_bytes);
    return round_up(static_cast<int64_t>(own), buffer_alignment) + slot * slot_bytes;
  }
  void* scratch_at(const Buffers& buffers, size_t slot) const {
    return static_cast<std::byte*>(buffers.scratch) + offset_of_slot(slot);
  }

  Descs inputs;
  int64_t images;
  Kernel whole;
  Kernel rest = {};  ///< For a last part of fewer images.
  size_t slot_bytes = 0;
};

}  // namespace

Kernel sum_over_batch(const Call& call, int64_t most_images,
                      FunctionRef<Kernel(const Call& part)> prepare) {
  const auto kernel_for = [&](int64_t images) {
    Call part = call;
    for (Desc& input : part.inputs) input.shape[0] = images;
    Kernel kernel = prepare(part);
    decline_unless(std::ranges::equal(kernel.inputs, part.inputs, {}, &KernelInput::desc),
                   "wants another layout for a part of the batch");
    return kernel;
  };
  const int64_t batch = call.inputs[0].shape[0];
  const int64_t images = ceil_div(batch, ceil_div(batch, most_images));
  BatchSum sum{call.inputs, images, kernel_for(images)};
  if (batch % images != 0) sum.rest = kernel_for(batch % images);
  for (const Desc& output : call.outputs)
    sum.slot_bytes = std::max(sum.slot_bytes, output.size() * sizeof(double));

  Kernel kernel = sum.whole;
  for (size_t i = 0; i < call.inputs.size(); ++i) kernel.inputs[i].desc = call.inputs[i];
  kernel.scratch_bytes = sum.offset_of_slot(call.outputs.size() + 1);
  kernel.held_bytes += sum.rest.held_bytes;
  kernel.run = std::move(sum);
  return kernel;
}

}  // namespace tenon::onednn
