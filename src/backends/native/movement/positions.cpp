#include "ops/positions.hpp"

#include <algorithm>
#include <numeric>

#include "backends/native/movement/layouts.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

Kernel prepare_one_hot(const OneHot& op, const Call& call) {
  const Desc& y = call.outputs[0];
  const AxisSplit split = split_at(y.shape, normalize_axis(op.options.axis, y.rank()));
  Kernel kernel = call.row_major_kernel("one_hot");
  kernel.run = [op, split, index_dtype = call.inputs[0].dtype](const Buffers& buffers) {
    const auto class_at = [&](int64_t i) {
      return op.class_of(read_index(buffers.inputs[0], index_dtype, i));
    };
    for (int64_t i = 0; i < split.outer * split.inner; ++i) class_at(i);

    const int64_t block = split.size * split.inner;
    parallel_for(split.outer, grain_for(block), [&](int64_t begin, int64_t end) {
      with_element_type(op.options.dtype, [&]<class T>() {
        const T one = convert<T>(1.0F);
        std::fill(buffers.out<T>() + begin * block, buffers.out<T>() + end * block, T{});
        for (int64_t i = begin * split.inner; i < end * split.inner; ++i) {
          const int64_t hot = class_at(i);
          if (hot < 0) continue;
          buffers.out<T>()[i / split.inner * block + hot * split.inner + i % split.inner] = one;
        }
      });
    });
  };
  return kernel;
}

/// Counts the hits in each chunk of x, and then lets each chunk write its own columns.
struct NonZeroSearch {
  static constexpr int64_t chunk = 16384;

  template <class Visit>
  void for_each_hit(const void* x, int64_t first_chunk, const Visit& visit) const {
    const int64_t end = std::min((first_chunk + 1) * chunk, size);
    with_element_bits(dtype, [&]<class T>() {
      // Without its sign, a floating zero has no bit set.
      const auto mask = static_cast<T>(static_cast<T>(~T{0}) >> (is_floating(dtype) ? 1 : 0));
      for (int64_t i = first_chunk * chunk; i < end; ++i) {
        if ((static_cast<const T*>(x)[i] & mask) != 0) visit(i);
      }
    });
  }

  void write_chunk(const Buffers& buffers, int64_t which, int64_t column) const {
    Dims index = index_at(which * chunk, shape);
    int64_t position = which * chunk;
    for_each_hit(buffers.inputs[0], which, [&](int64_t hit) {
      index.back() += hit - position;
      position = hit;
      for (size_t axis = shape.size() - 1; axis > 0 && index[axis] >= shape[axis]; --axis) {
        index[axis - 1] += index[axis] / shape[axis];
        index[axis] %= shape[axis];
      }
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        buffers.out<int64_t>()[axis * size + column] = index[axis];
      }
      ++column;
    });
  }

  void operator()(const Buffers& buffers) const {
    const int64_t chunks = ceil_div(size, chunk);
    auto* starts = static_cast<int64_t*>(buffers.scratch);
    starts[0] = 0;
    parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
      for (int64_t which = begin; which < end; ++which) {
        int64_t hits = 0;
        for_each_hit(buffers.inputs[0], which, [&](int64_t /*hit*/) { ++hits; });
        starts[which + 1] = hits;
      }
    });
    std::partial_sum(starts, starts + chunks + 1, starts);
    parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
      for (int64_t which = begin; which < end; ++which) write_chunk(buffers, which, starts[which]);
    });
    const int64_t count = *buffers.out<int64_t>(1) = starts[chunks];
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      std::fill_n(buffers.out<int64_t>() + axis * size + count, size - count, 0);
    }
  }

  Shape shape;
  int64_t size;
  DType dtype;
};

Kernel prepare_nonzero(const NonZero& /*op*/, const Call& call) {
  const Desc& x = call.inputs[0];
  Kernel kernel = call.row_major_kernel("nonzero");
  kernel.scratch_bytes = (ceil_div(x.size(), NonZeroSearch::chunk) + 1) * sizeof(int64_t);
  kernel.run = NonZeroSearch{x.shape, x.size(), x.dtype};
  return kernel;
}

}  // namespace

void implement_positions(Registry& registry) {
  registry.implement(Backend::native, prepare_one_hot);
  registry.implement(Backend::native, prepare_nonzero);
}

}  // namespace tenon::native
