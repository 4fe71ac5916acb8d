#pragma once

#include "core/parallel.hpp"

namespace tenon::native {

/// Runs `body` once for each of `parts`, on as many threads as there are to be had. Work that is
/// split this way rounds alike however small the team is.
inline void for_each_part(int parts, FunctionRef<void(int part)> body) {
  parallel(parts, [&](int thread, int team) {
    for (int part = thread; part < parts; part += team) body(part);
  });
}

}  // namespace tenon::native
