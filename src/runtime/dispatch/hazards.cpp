#include "runtime/dispatch/hazards.hpp"

#include <numbers>
#include <utility>

#include "core/buffer.hpp"
#include "core/copy.hpp"
#include "core/elements.hpp"
#include "core/strided_loop.hpp"
#include "runtime/dispatch/finite.hpp"

namespace tenon {
namespace {

/// An array in any layout as pixels, whose channels lie along axis 1 if it has one.
template <class T>
class Images {
 public:
  Images(const Desc& desc, const void* data) : desc_(desc), data_(static_cast<const T*>(data)) {}

  int64_t channels() const { return desc_.rank() > 1 ? desc_.shape[1] : 1; }
  int64_t pixels() const { return desc_.size() / channels(); }

  /// The largest magnitude in a pixel, or else the first that reaches `enough`.
  double size_of(int64_t pixel, double enough) const {
    const T* first = data_;
    for (size_t axis = desc_.rank(); axis-- > 0;) {
      if (axis == 1) continue;
      first += offset_along(axis, pixel % desc_.shape[axis]);
      pixel /= desc_.shape[axis];
    }
    double size = std::fabs(convert<double>(*first));
    for (int64_t channel = 1; channel < channels() && size < enough; ++channel)
      size = std::max(size, std::fabs(convert<double>(first[offset_along(1, channel)])));
    return size;
  }

 private:
  int64_t offset_along(size_t axis, int64_t index) const {
    const Layout& layout = desc_.layout;
    if (layout.block_axis != static_cast<int>(axis)) return index * layout.strides[axis];
    return index / layout.block_size * layout.strides[axis] + index % layout.block_size;
  }

  const Desc& desc_;
  const T* data_;
};

/// Of a sample of the pixels that are not zero, those that lie far below the largest element. A
/// pixel is as large as its largest channel, since a layer adds up the channels.
struct Census {
  int64_t pixels = 0;
  /// Below 2^-10 of it, where an error of 1e-6 of it leaves fewer than three digits.
  int64_t faint = 0;
  /// Below 2^-18 of it, where hardly one is left.
  int64_t drowned = 0;
};

template <class T>
Census take_census(const Images<T>& images, double largest) {
  constexpr int64_t enough = 128;
  const double faint = 0x1p-10 * largest;
  const int64_t pixels = images.pixels();
  const int64_t most_tries = std::min(pixels, enough + pixels / 16);
  Census census;
  for (int64_t i = 0; i < most_tries && census.pixels < enough; ++i) {
    // Multiples of the golden ratio spread evenly, and fall in step with no axis.
    const double turns = static_cast<double>(i) * (std::numbers::phi - 1);
    const double size = images.size_of(
        static_cast<int64_t>((turns - std::floor(turns)) * static_cast<double>(pixels)), faint);
    if (size == 0) continue;
    ++census.pixels;
    census.faint += size < faint ? 1 : 0;
    census.drowned += size < 0x1p-18 * largest ? 1 : 0;
  }
  return census;
}

/// The largest element is found exactly, since one is enough to do harm. A sample tells the rest.
bool has_outlier(const Desc& desc, const void* data, bool is_gradient) {
  // Sums of products must stay below the largest float, and a kernel may enlarge them on the way.
  constexpr double ceiling = 0x1p100;
  const double largest = largest_element(desc, data);
  if (largest == 0 || largest > ceiling) return largest > 0;
  const Census census = with_element_type(
      desc.dtype, [&]<class T>() { return take_census(Images<T>(desc, data), largest); });
  // Most of a gradient may well be tiny: that of all the examples that are already learnt.
  if (is_gradient) return 32 * census.drowned > 31 * census.pixels;
  return census.drowned > 0 || 32 * census.faint > census.pixels;
}

/// The largest magnitude in the slices along `axis` that have one sign. An ordinary filter shows
/// both signs within its first few weights, so little is read.
template <class T>
double strongest_of_one_sign(const Desc& desc, const T* data, size_t axis) {
  Shape slice = desc.shape;
  slice[axis] = 1;
  const StridedLoop walk(slice, {desc.layout.strides});
  double strongest = 0;
  for (int64_t index = 0; index < desc.shape[axis]; ++index, data += desc.layout.strides[axis]) {
    double low = 0;
    double high = 0;
    const auto read = [&](const StridedLoop::Offsets& at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const auto value = convert<double>(data[at[0] + i * walk.steps()[0]]);
        low = std::min(low, value);
        high = std::max(high, value);
      }
    };
    for (int64_t end = 0; end < walk.size() && (low == 0 || high == 0);) {
      const int64_t begin = std::exchange(end, std::min(2 * end + 8, walk.size()));
      walk.for_runs(begin, end, read);
    }
    if (low == 0 || high == 0) strongest = std::max(strongest, high - low);
  }
  return strongest;
}

bool has_slice_of_one_sign(const Desc& desc, const void* data, size_t axis) {
  if (desc.layout.is_blocked()) {
    const Desc plain(desc.shape, desc.dtype);
    const Buffer copy = allocate_buffer(plain.span_bytes());
    copy_elements(desc, data, plain, copy.get());
    return has_slice_of_one_sign(plain, copy.get(), axis);
  }
  const double strongest = with_element_type(desc.dtype, [&]<class T>() {
    return strongest_of_one_sign(desc, static_cast<const T*>(data), axis);
  });
  // What weight decay leaves of a filter that died in training may have one sign, but counts
  // nothing.
  constexpr double dead = 0x1p-16;
  return strongest > 0 && strongest >= dead * largest_element(desc, data);
}

}  // namespace

bool has_hazard(Hazard hazard, const Desc& desc, const void* data) {
  if (hazard == Hazard::none || !desc) return false;
  if (needs_scan(hazard)) return has_outlier(desc, data, hazard == Hazard::gradient_outlier);
  return has_slice_of_one_sign(desc, data, hazard == Hazard::one_sign ? 0 : 1);
}

const char* reason_for(Hazard hazard) {
  switch (hazard) {
    case Hazard::outlier: return "would spread the rounding of a huge input to its neighbours";
    case Hazard::gradient_outlier:
      return "would spread the rounding of a huge gradient to its neighbours";
    case Hazard::one_sign: return "would blur the exact zeros of a filter of one sign";
    default: return "would blur the exact zeros of an input channel whose weights have one sign";
  }
}

}  // namespace tenon
