#include "ops/cumsum.hpp"

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {

Descs Cumsum::infer(DescSpan in) const {
  require(in[0].dtype != DType::boolean, "x is bool; cast it to a dtype that can hold the sums");
  normalize_axis(axis, in[0].rank());
  return {Desc(in[0].shape, in[0].dtype)};
}

void Cumsum::reference(Inputs in, Outputs out) const {
  const AxisSplit x = split_at(in[0].shape, normalize_axis(axis, in[0].rank()));
  with_wide_type(in[0], [&]<class T>() {
    for (int64_t line = 0; line < x.outer * x.inner; ++line) {
      std::conditional_t<std::is_integral_v<T>, uint64_t, T> sum = 0;
      for (int64_t step = 0; step < x.size; ++step) {
        const int64_t at = options.reverse ? x.size - 1 - step : step;
        const int64_t position = (line / x.inner * x.size + at) * x.inner + line % x.inner;
        const auto before = sum;
        sum += in[0].as<T>()[position];
        out[0].as<T>()[position] = static_cast<T>(options.exclusive ? before : sum);
      }
    }
  });
}

Arrays Cumsum::gradient(const GradientArgs& args) const {
  return {cumsum(args.output_gradients[0], axis, {options.exclusive, !options.reverse})};
}

NDArray cumsum(const NDArray& x, int64_t axis, const CumsumOptions& options, const Output& out) {
  return apply(Cumsum{axis, options}, {x}, out);
}

}  // namespace tenon
