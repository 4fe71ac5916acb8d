#include "runtime/dispatch/finite.hpp"

#include <atomic>

#include "core/parallel.hpp"
#include "core/strided_loop.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon {

double largest_element(const Desc& desc, const void* data) {
  if (!desc || !is_floating(desc.dtype)) return 0;
  const auto scan = Registry::instance().hooks.largest;
  // Padding lanes are zero, so a blocked array can be read from end to end.
  const StridedLoop loop = desc.layout.is_blocked()
                               ? StridedLoop({desc.span()}, {Dims{1}})
                               : StridedLoop(desc.shape, {desc.layout.strides});
  const int64_t step = loop.steps()[0];
  std::atomic<double> largest = 0;
  parallel_for(loop.size(), 4 * grain_for(1), [&](int64_t begin, int64_t end) {
    double own = 0;
    loop.for_runs(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      const int64_t run = step == 1 ? count : 1;
      for (int64_t i = 0; i < count; i += run) {
        const auto* first =
            static_cast<const char*>(data) + (at[0] + i * step) * size_of(desc.dtype);
        const double found = scan(first, run, desc.dtype);
        own = std::isnan(found) ? HUGE_VAL : std::max(own, found);
      }
    });
    double known = largest;
    while (known < own && !largest.compare_exchange_weak(known, own)) continue;
  });
  return largest;
}

}  // namespace tenon
