// Each line that ends in "slip" must draw a warning, and no other may.

#include <tenon/tenon.hpp>

// NOLINTBEGIN(bugprone-unused-raii)
void slips(tenon::NDArray a) {
  a = tenon::pad(a, {.value = 1});
  tenon::configure({.check = true});
  tenon::slice(a, 0, 0, 1) = tenon::ones({1});  // slip
  tenon::NoGrad();                              // slip
  tenon::Scope({.threads = 1});                 // slip
  tenon::Scope::named("layer");                 // slip
}
// NOLINTEND(bugprone-unused-raii)
