#include "ops/elementwise.hpp"

#include <cstring>

#include "backends/native/elementwise/broadcast_walk.hpp"
#include "backends/native/simd/widen.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// Applies a formula to stretches: with its vector loop for f32 and bf16, else element by element.
class Loop {
 public:
  Loop(const Elementwise& op, DescSpan inputs, DType result)
      : formula_(&op.formula()), result_(result) {
    const DType dtype = inputs.back().dtype;
    decline_unless(dtype != DType::f16, "it does not compute in ", dtype);
    for (const Desc& input : inputs) dtypes_.push_back(input.dtype);
    if (dtype == DType::f32 || dtype == DType::bf16) vector_ = find_vector_loop(op.name());
    reals_ = op.origin<double>(dtype);
    integers_ = op.origin<int64_t>(dtype);
  }

  std::string name() const { return vector_.run != nullptr ? "vector" : "scalar"; }
  int64_t cost() const { return vector_.run != nullptr ? vector_.cost : scalar_cost; }

  void operator()(Stretch& stretch) const {
    stretch.alpha = static_cast<float>(reals_.alpha);
    stretch.beta = static_cast<float>(reals_.beta);
    if (vector_.run != nullptr && dtypes_.back() == DType::bf16)
      run_in_bf16(vector_, stretch, dtypes_, result_);
    else if (vector_.run != nullptr)
      vector_.run(stretch);
    else if (is_floating(dtypes_.back()))
      run_scalar(stretch, reals_);
    else
      run_scalar(stretch, integers_);
  }

 private:
  static constexpr int64_t scalar_cost = 16;

  template <class T>
  void run_scalar(const Stretch& stretch, Point<T> at) const {
    T wide[3][wide_count];
    const size_t last = dtypes_.size() - 1;
    for (int64_t done = 0; done < stretch.count; done += wide_count) {
      const int64_t count = std::min(wide_count, stretch.count - done);
      for (size_t i = 0; i <= last; ++i) {
        const int64_t step = stretch.repeats[i] ? 0 : 1;
        widen(dtypes_[i], advanced(stretch.in[i], done * step, dtypes_[i]), step, count, wide[i]);
      }
      for (int64_t i = 0; i < count; ++i) {
        at.a = wide[0][i];
        at.b = wide[last > 0 ? 1 : 0][i];
        at.c = wide[last][i];
        wide[0][i] = evaluate(*formula_, at);
      }
      narrow(wide[0], count, result_, advanced(stretch.out, done, result_), 1);
    }
  }

  const Formula* formula_;
  std::vector<DType> dtypes_;
  DType result_;
  VectorLoop vector_;
  Point<double> reals_;
  Point<int64_t> integers_;
};

Kernel prepare(const Op& op, const Call& call) {
  const Loop loop(*Elementwise::from(op), call.inputs, call.outputs[0].dtype);
  Kernel kernel = call.as_given_kernel(loop.name());
  kernel.run = [loop, walk = BroadcastWalk(call, kernel)](const Buffers& buffers) {
    walk.run(buffers, loop.cost(), loop);
  };
  return kernel;
}

Kernel prepare_sum(const AddN& /*op*/, const Call& call) {
  const Desc desc = call.outputs[0].with(result_layout(call));
  decline_unless(!is_half(desc.dtype), "partial sums in ", desc.dtype, " would lose digits");
  const Desc pair[] = {desc, desc};
  const Loop add(Elementwise(find_formula("add")), pair, desc.dtype);
  Kernel kernel = call.as_given_kernel(add.name());
  kernel.outputs[0].desc = desc;
  const size_t terms = call.inputs.size();
  for (size_t i = 0; i < terms; ++i) {
    kernel.inputs[i].desc = desc;
    kernel.outputs[0].in_place.push_back(i);
  }
  kernel.run = [add, terms, dtype = desc.dtype, size = desc.span()](const Buffers& buffers) {
    parallel_for(size, grain_for(add.cost() * terms), [&](int64_t begin, int64_t end) {
      // Partial sums stay in the tile, since the output may be any of the inputs.
      constexpr int64_t tile_elements = 512;
      alignas(64) std::byte tile[tile_elements * sizeof(uint64_t)];
      for (int64_t at = begin; at < end; at += tile_elements) {
        void* out = advanced(buffers.outputs[0], at, dtype);
        Stretch stretch{.in = {advanced(buffers.inputs[0], at, dtype)},
                        .count = std::min(tile_elements, end - at)};
        if (terms == 1) std::memmove(out, stretch.in[0], stretch.count * size_of(dtype));
        for (size_t i = 1; i < terms; ++i) {
          stretch.in[1] = advanced(buffers.inputs[i], at, dtype);
          stretch.out = i + 1 < terms ? tile : out;
          add(stretch);
          stretch.in[0] = tile;
        }
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_elementwise(Registry& registry) {
  for (const Formula* formula : formulas())
    registry.implement(formula->names.op, {Backend::native, prepare});
  registry.implement<AddN>(Backend::native, prepare_sum);
}

}  // namespace tenon::native
