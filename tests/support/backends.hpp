#pragma once

#include <functional>
#include <vector>

#include "tenon/ndarray.hpp"
#include "tenon/settings.hpp"

namespace tenon::testing {

/// Whether this build has oneDNN.
bool has_onednn();

/// The backends of this build other than the reference, in their default order.
std::vector<Backend> fast_backends();

/// Those and the reference.
std::vector<Backend> all_backends();

/// Runs `test` with each backend of this build asked first. Failures name the backend.
void on_each_backend(const std::function<void(Backend)>& test);
void on_each_backend(const std::function<void()>& test);

/// What `compute` gives on the reference.
NDArray on_reference(const std::function<NDArray()>& compute);

}  // namespace tenon::testing
