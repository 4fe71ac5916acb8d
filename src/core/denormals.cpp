#include "core/denormals.hpp"

#include <utility>

#include "core/parallel.hpp"
#include "core/platform/float_mode.hpp"
#include "core/platform/thread_runtime.hpp"

namespace tenon {
namespace {

thread_local uint64_t saved_mode = 0;
thread_local int depth = 0;

}  // namespace

DenormalGuard::DenormalGuard(bool flush) {
  if (!flush) return;
  // Tenon's own workers take the mode of their caller with each part.
  threads_ = has_own_threads ? 1 : available_threads();
  parallel(threads_, [](int /*thread*/, int /*team*/) {
    if (depth++ > 0) return;
    saved_mode = float_mode();
    set_float_mode(saved_mode | flush_bits);
  });
}

DenormalPause::DenormalPause() : depth_(std::exchange(depth, 0)) {
  if (depth_ > 0) set_float_mode(saved_mode);
}

DenormalPause::~DenormalPause() {
  depth = depth_;
  if (depth_ == 0) return;
  saved_mode = float_mode();
  set_float_mode(saved_mode | flush_bits);
}

DenormalGuard::~DenormalGuard() {
  if (threads_ == 0) return;
  parallel(threads_, [](int /*thread*/, int /*team*/) {
    // A worker that started meanwhile inherited the mode of the thread that started it.
    if (depth == 0)
      set_float_mode(float_mode() & ~flush_bits);
    else if (--depth == 0)
      set_float_mode(saved_mode);
  });
}

}  // namespace tenon
