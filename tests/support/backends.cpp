#include "support/backends.hpp"

#include <gtest/gtest.h>

#include "tenon/system.hpp"

namespace tenon::testing {

bool has_onednn() {
  static const bool found = !system_info().onednn.empty();
  return found;
}

std::vector<Backend> fast_backends() {
  if (has_onednn()) return {Backend::onednn, Backend::native};
  return {Backend::native};
}

std::vector<Backend> all_backends() {
  std::vector<Backend> backends = fast_backends();
  backends.push_back(Backend::reference);
  return backends;
}

void on_each_backend(const std::function<void(Backend)>& test) {
  for (const Backend backend : all_backends()) {
    SCOPED_TRACE(to_string(backend));
    const Scope scope({.backend = backend});
    test(backend);
  }
}

void on_each_backend(const std::function<void()>& test) {
  on_each_backend([&](Backend /*backend*/) { test(); });
}

NDArray on_reference(const std::function<NDArray()>& compute) {
  const Scope scope({.backend = Backend::reference});
  return compute().copy();
}

}  // namespace tenon::testing
