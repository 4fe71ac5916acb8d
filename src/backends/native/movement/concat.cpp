#include "ops/concat.hpp"

#include <algorithm>
#include <cstring>

#include "backends/native/movement/layouts.hpp"
#include "core/copy.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// When all arrays are dense in one order, the result is rows that hold one piece of each part.
struct Interleaving {
  void operator()(const Buffers& buffers) const {
    parallel_for(bytes, grain_for(1) * sizeof(float), [&](int64_t begin, int64_t end) {
      int64_t row = begin / starts.back();
      int64_t column = begin % starts.back();
      size_t part = std::ranges::upper_bound(starts, column) - starts.begin() - 1;
      while (begin < end) {
        const int64_t width = starts[part + 1] - starts[part];
        const int64_t count = std::min(starts[part + 1] - column, end - begin);
        std::memcpy(buffers.out<char>() + begin,
                    buffers.in<char>(part) + row * width + column - starts[part], count);
        begin += count;
        if (++part + 1 == starts.size()) {
          part = 0;
          ++row;
        }
        column = starts[part];
      }
    });
  }

  int64_t bytes;
  std::vector<int64_t> starts;  ///< Of each piece in a row, in bytes, and then the row's end.
};

Kernel prepare_concat(const Concat& op, const Call& call) {
  Kernel kernel = call.as_given_kernel("concat");
  Desc& y = kernel.outputs[0].desc;
  const size_t axis = normalize_axis(op.axis, y.rank());
  const bool takes_given = call.given[0] && !y.layout.is_blocked();
  const Dims order = takes_given ? y.axis_order() : Concat::common_order(call.inputs);
  if (!takes_given) y.layout = Layout::ordered(y.shape, order);

  const int64_t step = (y.shape[axis] > 1 ? y.layout.strides[axis] : y.size()) *
                       static_cast<int64_t>(size_of(y.dtype));
  std::vector<int64_t> starts{0};
  bool all_alike = y.is_dense();
  for (const Desc& part : call.inputs) {
    all_alike &= part.has_layout(Layout::ordered(part.shape, order));
    starts.push_back(starts.back() + part.shape[axis] * step);
  }
  // A call of memcpy for each few elements is slower than a strided pass for each part.
  constexpr int64_t shortest_piece = 32;
  if (all_alike && starts.back() >= shortest_piece * std::ssize(call.inputs)) {
    kernel.run = Interleaving{static_cast<int64_t>(y.span_bytes()), starts};
    return kernel;
  }

  kernel.name = "concat:strided";
  kernel.held_bytes = call.inputs.size() * sizeof(Desc);
  kernel.run = [parts = call.inputs, starts, layout = y.layout](const Buffers& buffers) {
    for (size_t i = 0; i < parts.size(); ++i) {
      copy_elements(parts[i], buffers.inputs[i], parts[i].with(layout),
                    buffers.out<char>() + starts[i]);
    }
  };
  return kernel;
}

}  // namespace

void implement_concat(Registry& registry) { registry.implement(Backend::native, prepare_concat); }

}  // namespace tenon::native
