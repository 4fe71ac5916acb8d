#include "backends/native/fourier/passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/fourier/passes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

template <class T>
struct ComplexVector {
  HWY_INLINE ComplexVector operator+(ComplexVector other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  HWY_INLINE ComplexVector operator-(ComplexVector other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  HWY_INLINE ComplexVector times_minus_i() const { return {imaginary, hn::Neg(real)}; }
  HWY_INLINE ComplexVector times(const T* pair) const {
    const VecOf<T> a = all<T>(pair[0]);
    const VecOf<T> b = all<T>(pair[1]);
    return {hn::NegMulAdd(imaginary, b, real * a), hn::MulAdd(real, b, imaginary * a)};
  }
  HWY_INLINE ComplexVector plus(T factor, ComplexVector other) const {
    return {hn::MulAdd(all<T>(factor), other.real, real),
            hn::MulAdd(all<T>(factor), other.imaginary, imaginary)};
  }

  static HWY_INLINE ComplexVector read(Parts<T> from, int64_t count) {
    return {load(from.real, count), load(from.imaginary, count)};
  }
  HWY_INLINE void write(Parts<T> to, int64_t count) const {
    store(real, to.real, count);
    store(imaginary, to.imaginary, count);
  }

  VecOf<T> real;
  VecOf<T> imaginary;
};

/// The transform of `radix` vectors. Terms at equal distances from both ends share their cosines
/// and sines.
template <class T, class Get, class Put>
HWY_INLINE void odd_butterfly(int64_t radix, const T* roots, const Get& get, const Put& put) {
  using C = ComplexVector<T>;
  C sums[largest_radix / 2 + 1];
  C differences[largest_radix / 2 + 1];
  const C first = get(0);
  C total = first;
  for (int64_t r = 1; 2 * r < radix; ++r) {
    sums[r] = get(r) + get(radix - r);
    differences[r] = get(r) - get(radix - r);
    total = total + sums[r];
  }
  put(0, total);
  for (int64_t k = 1; 2 * k < radix; ++k) {
    C even = first;
    C odd{all<T>(0), all<T>(0)};
    for (int64_t r = 1, turn = k; 2 * r < radix; ++r, turn += turn + k < radix ? k : k - radix) {
      even = even.plus(roots[2 * turn], sums[r]);
      odd = odd.plus(roots[2 * turn + 1], differences[r]);
    }
    put(k, even - odd.times_minus_i());
    put(radix - k, even + odd.times_minus_i());
  }
}

/// A `Radix` of 0 stands for any odd one.
template <class T, int Radix>
HWY_NOINLINE HWY_FLATTEN void radix_pass(const FourierPass<T>& given, Parts<T> from, Parts<T> to) {
  using C = ComplexVector<T>;
  const FourierPass<T> pass = given;
  const int64_t radix = Radix != 0 ? Radix : pass.radix;
  for (int64_t group = 0; group < pass.groups; ++group) {
    const T* const factors = pass.roots + 2 * (radix + group * (radix - 1) - 1);
    for_vectors<T>(pass.width, [&](int64_t at, int64_t count) HWY_ATTR {
      const auto get = [&](int64_t r) HWY_ATTR {
        return C::read(from + ((r * pass.groups + group) * pass.width + at), count);
      };
      const auto put = [&](int64_t k, C value) HWY_ATTR {
        (k == 0 ? value : value.times(factors + 2 * k))
            .write(to + ((group * radix + k) * pass.width + at), count);
      };
      if constexpr (Radix == 2) {
        const C a = get(0);
        const C b = get(1);
        put(0, a + b);
        put(1, a - b);
      } else if constexpr (Radix == 4) {
        const C terms[] = {get(0), get(1), get(2), get(3)};
        const C across = (terms[1] - terms[3]).times_minus_i();
        put(0, (terms[0] + terms[2]) + (terms[1] + terms[3]));
        put(1, (terms[0] - terms[2]) + across);
        put(2, (terms[0] + terms[2]) - (terms[1] + terms[3]));
        put(3, (terms[0] - terms[2]) - across);
      } else {
        odd_butterfly(radix, pass.roots, get, put);
      }
    });
  }
}

template <class T>
void fourier_pass(const FourierPass<T>& pass, Parts<T> from, Parts<T> to) {
  switch (pass.radix) {
    case 2: return radix_pass<T, 2>(pass, from, to);
    case 3: return radix_pass<T, 3>(pass, from, to);
    case 4: return radix_pass<T, 4>(pass, from, to);
    case 5: return radix_pass<T, 5>(pass, from, to);
    default: return radix_pass<T, 0>(pass, from, to);
  }
}

template <class T>
HWY_FLATTEN void scale_rows(Parts<T> values, const T* factors, int64_t count, int64_t width) {
  for (int64_t row = 0; row < count; ++row) {
    for_vectors<T>(width, [&](int64_t at, int64_t some) HWY_ATTR {
      const Parts<T> place = values + (row * width + at);
      ComplexVector<T>::read(place, some).times(factors + 2 * row).write(place, some);
    });
  }
}

}  // namespace

template <class T>
FourierLoops<T> own_fourier_loops() {
  return {fourier_pass<T>, scale_rows<T>};
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
FourierLoops<T> find_fourier_loops() {
  HWY_EXPORT_T(loops, own_fourier_loops<T>);
  return HWY_DYNAMIC_DISPATCH_T(loops)();
}

template FourierLoops<float> find_fourier_loops();
template FourierLoops<double> find_fourier_loops();

}  // namespace tenon::native
#endif
