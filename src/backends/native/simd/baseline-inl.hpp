// Has g++ build the loops for SSE2 for size. Only CPUs without AVX2 run them, and they would take a
// fifth of the library. The build includes this before the sources that it joins, once per target.

#include <hwy/highway.h>

#if HWY_TARGET == HWY_SSE2 && HWY_COMPILER_GCC_ACTUAL && defined(__OPTIMIZE__) && \
    !defined(TENON_FAST_BASELINE)
#undef HWY_BEFORE_NAMESPACE
#undef HWY_AFTER_NAMESPACE
#define HWY_BEFORE_NAMESPACE() \
  HWY_PRAGMA(GCC push_options) HWY_PRAGMA(GCC optimize("Os")) static_assert(true)
#define HWY_AFTER_NAMESPACE() HWY_PRAGMA(GCC pop_options) static_assert(true)
#endif
