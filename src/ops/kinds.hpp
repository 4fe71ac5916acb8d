#pragma once

#include "runtime/operator/names.hpp"

// The elementwise operators that the compiler looks for, as in `op.is(kind::add)`. They are rows of
// tables, and so have no struct whose `names` could stand for them.

namespace tenon::kind {

extern const OpNames& add;
extern const OpNames& subtract;
extern const OpNames& multiply;
extern const OpNames& divide;
extern const OpNames& pow;
extern const OpNames& where;
extern const OpNames& minimum;
extern const OpNames& maximum;
extern const OpNames& equal;

extern const OpNames& negative;
extern const OpNames& exp;
extern const OpNames& log;
extern const OpNames& sqrt;
extern const OpNames& reciprocal;
extern const OpNames& erf;
extern const OpNames& is_nan;

extern const OpNames& sigmoid;
extern const OpNames& tanh;
extern const OpNames& hard_sigmoid;

}  // namespace tenon::kind
