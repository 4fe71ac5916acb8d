#include "backends/native/conv/direct/pixels.hpp"

#include "backends/native/matmul/epilogue.hpp"

namespace tenon::native::direct {

int64_t pixel_stride(const Desc& images) {
  if (!images) return 0;
  for (size_t axis = images.rank(); axis-- > 0;) {
    if (axis != 1 && images.shape[axis] > 1) return images.layout.strides[axis];
  }
  return images.shape[1];
}

Desc evenly_spaced(const Desc& images) {
  if (!images) return images;
  Shape wider = images.shape;
  wider[1] = pixel_stride(images);
  const bool fits = wider[1] >= images.shape[1] && images.has_layout(Layout::channels_last(wider));
  return fits ? images : images.with(Layout::channels_last(images.shape));
}

std::optional<Bounds> bounds_of(const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::none: return Bounds{};
    case Activation::Kind::relu: return Bounds{.low = 0};
    case Activation::Kind::clip:
      return Bounds{static_cast<float>(activation.alpha), static_cast<float>(activation.beta)};
    default: return std::nullopt;
  }
}

void activate(Pixels<float> y, int64_t count, int64_t channels, const Activation& activation) {
  if (!bounds_of(activation)) apply_epilogue({y.data, count, channels, y.stride}, activation);
}

}  // namespace tenon::native::direct
