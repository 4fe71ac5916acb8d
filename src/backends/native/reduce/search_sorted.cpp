#include "ops/search_sorted.hpp"

#include "backends/native/reduce/order.hpp"
#include "core/parallel.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// It has no branch on the elements, so that the searches for neighbouring values overlap.
template <class T>
int64_t place_of(T value, const T* sorted, int64_t length, Side side) {
  const int64_t key = key_of(value);
  if (side == Side::right && key == INT64_MAX) return length;
  const int64_t bar = side == Side::right ? key + 1 : key;
  int64_t first = 0;
  for (; length > 1; length -= length / 2)
    first += key_of(sorted[first + length / 2]) < bar ? length / 2 : 0;
  return first + (key_of(sorted[first]) < bar ? 1 : 0);
}

Kernel prepare_search(const SearchSorted& op, const Call& call) {
  const int64_t length = call.inputs[0].shape.back();
  const int64_t count = call.inputs[1].size();
  const int64_t per_row = count / (call.inputs[0].size() / length);
  Kernel kernel = call.row_major_kernel("bisection");
  kernel.run = [=, dtype = call.inputs[0].dtype](const Buffers& buffers) {
    parallel_for(count, grain_for(64), [&](int64_t begin, int64_t end) {
      with_element_type(dtype, [&]<class T>() {
        for (int64_t i = begin; i < end; ++i) {
          buffers.out<int64_t>()[i] = place_of(
              buffers.in<T>(1)[i], buffers.in<T>(0) + i / per_row * length, length, op.side);
        }
      });
    });
  };
  return kernel;
}

}  // namespace

void implement_search_sorted(Registry& registry) {
  registry.implement(Backend::native, prepare_search);
}

}  // namespace tenon::native
