#pragma once

#include <functional>

#include "support/observers.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

#include "../../src/core/sanitizers.hpp"

namespace tenon::testing {

inline constexpr int64_t mebibyte = 1 << 20;

/// A small network with most kinds of kernel, each worth several threads at the default size.
struct Network {
  static NDArray input(int64_t height = 14, int64_t width = 14);

  NDArray operator()(const NDArray& x) const;
  Compiled compiled(const CompileOptions& options = {}) const;

  NDArray filters = seeded({32, 32, 3, 3}, 1, DType::f32, -0.1, 0.1);
  NDArray depthwise = seeded({32, 1, 3, 3}, 2);
  NDArray channels = seeded({32}, 3, DType::f32, 0.5, 1.5);
  NDArray matrix = seeded({48, 64}, 4, DType::f32, -0.1, 0.1);
};

/// Expects `action` to end without a failure in a new process, in which Tenon has yet to start.
/// `variable` is set there, unless it is null.
void expect_in_new_process(void (*action)(), const char* variable = nullptr,
                           const char* value = nullptr);

/// Whether TENON_LONG_TESTS asks for the tests that take minutes or gigabytes.
bool runs_long_tests();

}  // namespace tenon::testing
