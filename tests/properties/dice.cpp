#include "properties/dice.hpp"

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "tenon/ops/views.hpp"

namespace tenon::testing {

int64_t Dice::between(int64_t low, int64_t high) {
  if (low >= high) return low;
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

NDArray Dice::values(const Shape& shape, double bound, DType dtype) {
  return seeded(shape, between(0, 9999), dtype, -bound, bound);
}

NDArray Dice::placed(const NDArray& array) {
  const Shape& shape = array.shape();
  if (!one_in(4)) {
    const Arrangement arrangement = pick(arrangements);
    note("  " + std::string(name_of(arrangement)));
    return arranged(array, arrangement);
  }
  Shape larger = shape;
  Dims order;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    larger[axis] += one_of({0, 0, 1});
    order.insert(axis - below(axis + 1), static_cast<int64_t>(axis));
  }
  note("  the end of " + to_string(larger) + " in the order " + to_string(order));
  NDArray view = dirty(larger, array.dtype()).to_layout(Layout::ordered(larger, order));
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    view = slice(view, axis, larger[axis] - shape[axis], larger[axis]);
  }
  view.copy_from(array);
  return view;
}

Settings Dice::settings() {
  const Backend backend = pick<Backend>({Backend::automatic, Backend::native, Backend::onednn});
  const int threads = static_cast<int>(one_of({1, 1, 2, 3}));
  const bool winograd = !one_in(4);
  note(std::string(to_string(backend)) + ", threads " + std::to_string(threads) +
       (winograd ? "" : ", no Winograd"));
  return {.backend = backend, .threads = threads, .winograd = winograd};
}

void demand(const Verdict& verdict, const std::string& what) {
  if (!verdict) throw std::logic_error(what + ": " + verdict.message());
}

Verdict near_after_cancelling(const NDArray& actual, const NDArray& expected, double tolerance,
                              const Arrays& operands) {
  const Verdict verdict = near(actual, expected, tolerance);
  if (verdict || actual.shape() != expected.shape() || actual.dtype() != expected.dtype())
    return verdict;
  double scale = 0;
  for (const NDArray& operand : operands) {
    if (!operand.defined()) continue;
    for (const double value : values_of(operand)) scale = std::max(scale, std::abs(value));
  }
  const bool is_rounding =
      tolerance > 0 && holds(actual, values_of(expected), tolerance * std::min(scale, 1.0));
  return is_rounding ? Verdict(true) : verdict;
}

void classify(const std::string& kind) { RC_TAG(kind); }

void for_all(int cases, void (*property)(Dice&)) {
  const auto one_case = [&] {
    Dice dice;
    try {
      property(dice);
    } catch (const std::exception& error) {
      RC_FAIL(dice.story() + error.what());
    }
  };
  const bool is_configured = std::getenv("RC_PARAMS") != nullptr;
  const rc::detail::TestParams parameters =
      is_configured ? rc::detail::configuration().testParams
                    : rc::detail::TestParams{.seed = 1, .maxSuccess = cases};
  const std::string name = ::testing::UnitTest::GetInstance()->current_test_info()->name();
  auto result =
      rc::detail::checkTestable(one_case, rc::detail::TestMetadata{name, name}, parameters);
  // The story says more than a list of numbers would.
  if (result.is<rc::detail::FailureResult>()) {
    result.get<rc::detail::FailureResult>().counterExample.clear();
  }
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  ASSERT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
  if (is_configured) std::cout << message.str() << '\n';
}

}  // namespace tenon::testing
