#pragma once

#include <cstdint>

namespace tenon::native {

/// The target of one item: `own` at its label, and `spread` times the weight at every class.
template <class T>
struct SmoothTarget {
  int64_t classes;
  const T* weights;  ///< Null stands for ones.
  double spread;
  double spread_total;  ///< Over all classes.
  int64_t label = 0;
  double own = 0;
};

}  // namespace tenon::native
