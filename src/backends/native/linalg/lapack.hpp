#pragma once

#include <cstddef>
#include <type_traits>

// The routines of LAPACK that the kernels call. Its C headers differ between its builds, but this
// interface does not. Matrices are column-major, and the lengths of the texts come last.

namespace tenon::native {

template <class T>
struct LapackTypes {
  using In = const int*;
  using Text = const char*;

  using Getrf = void(In m, In n, T* a, In lda, int* pivots, int* info);
  using Getrs = void(Text transposed, In n, In columns, const T* a, In lda, In pivots, T* b, In ldb,
                     int* info, size_t);
  using Potrf = void(Text triangle, In n, T* a, In lda, int* info, size_t);
  using Geqrf = void(In m, In n, T* a, In lda, T* tau, T* work, In work_size, int* info);
  using Orgqr = void(In m, In n, In k, T* a, In lda, const T* tau, T* work, In work_size,
                     int* info);
  using Syevd = void(Text job, Text triangle, In n, T* a, In lda, T* values, T* work, In work_size,
                     int* integers, In integer_count, int* info, size_t, size_t);
  using Gesdd = void(Text job, In m, In n, T* a, In lda, T* s, T* u, In ldu, T* vt, In ldvt,
                     T* work, In work_size, int* integers, int* info, size_t);
};

}  // namespace tenon::native

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
tenon::native::LapackTypes<float>::Getrf sgetrf_;
tenon::native::LapackTypes<float>::Getrs sgetrs_;
tenon::native::LapackTypes<float>::Potrf spotrf_;
tenon::native::LapackTypes<float>::Geqrf sgeqrf_;
tenon::native::LapackTypes<float>::Orgqr sorgqr_;
tenon::native::LapackTypes<float>::Syevd ssyevd_;
tenon::native::LapackTypes<float>::Gesdd sgesdd_;
tenon::native::LapackTypes<double>::Getrf dgetrf_;
tenon::native::LapackTypes<double>::Getrs dgetrs_;
tenon::native::LapackTypes<double>::Potrf dpotrf_;
tenon::native::LapackTypes<double>::Geqrf dgeqrf_;
tenon::native::LapackTypes<double>::Orgqr dorgqr_;
tenon::native::LapackTypes<double>::Syevd dsyevd_;
tenon::native::LapackTypes<double>::Gesdd dgesdd_;
}
// NOLINTEND(readability-identifier-naming)

namespace tenon::native {

/// Of the routines for float and for double, the one for T.
template <class T>
constexpr auto routine_for(auto for_float, auto for_double) {
  if constexpr (std::is_same_v<T, float>)
    return for_float;
  else
    return for_double;
}

template <class T>
struct Lapack {
  static constexpr auto getrf = routine_for<T>(sgetrf_, dgetrf_);
  static constexpr auto getrs = routine_for<T>(sgetrs_, dgetrs_);
  static constexpr auto potrf = routine_for<T>(spotrf_, dpotrf_);
  static constexpr auto geqrf = routine_for<T>(sgeqrf_, dgeqrf_);
  static constexpr auto orgqr = routine_for<T>(sorgqr_, dorgqr_);
  static constexpr auto syevd = routine_for<T>(ssyevd_, dsyevd_);
  static constexpr auto gesdd = routine_for<T>(sgesdd_, dgesdd_);
};

}  // namespace tenon::native
