#include "backends/native/simd/widen.hpp"

#include "core/elements.hpp"

namespace tenon::native {

template <class Wide>
void widen(DType dtype, const void* from, int64_t step, int64_t count, Wide* to) {
  with_element_type(dtype, [&]<class T>() {
    for (int64_t i = 0; i < count; ++i)
      to[i] = convert<Wide>(static_cast<const T*>(from)[i * step]);
  });
}

template <class Wide>
void narrow(const Wide* from, int64_t count, DType dtype, void* to, int64_t step) {
  with_element_type(dtype, [&]<class T>() {
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i * step] = convert<T>(from[i]);
  });
}

template void widen(DType, const void*, int64_t, int64_t, double*);
template void widen(DType, const void*, int64_t, int64_t, int64_t*);
template void narrow(const double*, int64_t, DType, void*, int64_t);
template void narrow(const int64_t*, int64_t, DType, void*, int64_t);

}  // namespace tenon::native
