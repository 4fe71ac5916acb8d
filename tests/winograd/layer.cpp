#include "winograd/layer.hpp"

#include <gtest/gtest.h>

#include "core/errors.hpp"
#include "support/arrays.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {

std::string Layer::name() const {
  return text(Shape{batch, in_channels, height, width}, " to ", out_channels, " channels, kernel ",
              kernel, ", stride ", stride, ", padding ", padding, padding_end, ", dilation ",
              dilation);
}

Example::Example(const Layer& layer)
    : x(channels_last(seeded({layer.batch, layer.in_channels, layer.height, layer.width}, 1))),
      weight(seeded({layer.out_channels, layer.in_channels, layer.kernel, layer.kernel}, 2)),
      bias(seeded({layer.out_channels}, 3)) {
  const Scope scope({.backend = Backend::reference});
  y = conv(x, weight, bias, layer.options());
  dy = channels_last(seeded(y.shape(), 4));
  gradients = conv_backward(dy, x, weight, layer.options());
}

NDArray channels_last(const NDArray& array) { return arranged(array, Arrangement::channels_last); }

NDArray inner_channels(const Shape& shape, NDArray& whole, DType dtype) {
  whole = dirty({shape[0], shape[2], shape[3], shape[1] + 5}, dtype);
  return transpose(slice(whole, 3, 3, 3 + shape[1]), {0, 3, 1, 2});
}

Verdict ran_winograd() { return mentions(last_call().implementation, "winograd"); }

void expect_in_every_layout(const NDArray& x, const NDArray& weight, std::string_view kernel,
                            double tolerance) {
  const NDArray expected = on_reference([&] { return conv(x, weight); });
  for (const Arrangement arrangement : arrangements) {
    SCOPED_TRACE(name_of(arrangement));
    const Arrays in = arranged({x, weight}, arrangement);
    const NDArray y = arranged(dirty(expected.shape()), arrangement);
    conv(in[0], in[1], ConvOptions{}, y);
    EXPECT_TRUE(mentions(last_call().implementation, kernel));
    EXPECT_TRUE(near(y, expected, tolerance));
  }
}

}  // namespace tenon::testing
