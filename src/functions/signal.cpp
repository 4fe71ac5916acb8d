#include "tenon/ops/signal.hpp"

#include <numbers>

#include "functions/helpers.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/dft.hpp"
#include "tenon/ops/fill.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/pad.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

DftOptions one_side(const RealFftOptions& options, size_t real_rank, bool is_inverse) {
  require(options.n.value_or(1) >= 1, "n must be at least 1, but is ", options.n.value_or(1));
  return {static_cast<int64_t>(normalize_axis(options.axis, real_rank)), options.n.value_or(0),
          is_inverse, true};
}

/// How a signal is cut into frames.
struct Framing {
  Framing(const NDArray& x, int64_t n_fft, const StftOptions& options)
      : length(n_fft),
        hop(options.hop_length.value_or(n_fft / 4)),
        margin(options.center ? n_fft / 2 : 0) {
    require(length >= 1 && hop >= 1, "n_fft and hop_length must be at least 1, but are ", length,
            " and ", hop);
    const NDArray given = options.window.defined() ? options.window : ones({length}, x.dtype());
    require(given.rank() == 1 && given.size() <= length && given.dtype() == x.dtype(),
            "the window must be a vector of at most ", length, " ", x.dtype(), ", but is ",
            given.dtype(), given.shape());
    const int64_t spare = length - given.size();
    window = pad(at_least_f32(given), {{spare / 2}, {spare - spare / 2}});
  }

  /// Which sample stands at each place [frames, length].
  NDArray samples_of(const sized::Size& frames) const {
    return unsqueeze(sized::arange(frames) * hop, {1}) + sized::arange(length);
  }

  int64_t length;
  int64_t hop;
  int64_t margin;
  NDArray window;
};

}  // namespace

NDArray rfft(const NDArray& x, const RealFftOptions& options) {
  return under_name("rfft",
                    [&] { return dft(unsqueeze(x, {-1}), one_side(options, x.rank(), false)); });
}

NDArray irfft(const NDArray& x, const RealFftOptions& options) {
  return under_name("irfft", [&] {
    if (x.rank() < 2 || x.size(-1) != 2) fail("x ", x.shape(), " must end in an axis of two");
    return squeeze(dft(x, one_side(options, x.rank() - 1, true)), {-1});
  });
}

NDArray stft(const NDArray& x, int64_t n_fft, const StftOptions& options) {
  return under_name("stft", [&] {
    const Framing framing(x, n_fft, options);
    const sized::Size samples = sized::size(x, -1) + 2 * framing.margin;
    if (samples < n_fft) fail("x ", x.shape(), " is shorter than a frame of ", n_fft);
    const NDArray signal =
        pad(at_least_f32(x), {.padding = {framing.margin}, .mode = PadMode::reflect});
    const NDArray frames =
        gather(signal, framing.samples_of((samples - n_fft) / framing.hop + 1), -1);
    return swap_axes(rfft(frames * framing.window).astype(x.dtype()), -3, -2);
  });
}

NDArray istft(const NDArray& x, int64_t n_fft, const StftOptions& options) {
  return under_name("istft", [&] {
    const Framing framing(x, n_fft, options);
    require(x.rank() >= 3 && x.size(-3) == n_fft / 2 + 1 && x.size(-2) >= 1, "x ", x.shape(),
            " must be [..., ", n_fft / 2 + 1, ", frames, 2]");
    const int64_t samples = checked_add(n_fft, checked_multiply(framing.hop, x.size(-2) - 1));
    const NDArray places = framing.samples_of(x.size(-2));
    const auto overlapped = [&](const NDArray& frames) {
      const NDArray line = flatten(frames, -2);
      Shape shape = line.shape();
      shape.back() = samples;
      const NDArray sums = scatter_elements(zeros(shape, line.dtype()),
                                            broadcast_to(as_vector(places), line.shape()), line,
                                            {-1, ScatterReduction::add});
      return slice(sums, -1, framing.margin, samples - framing.margin);
    };
    const NDArray cover = overlapped(broadcast_to(square(framing.window), places.shape()));
    require(min(cover).item<double>() > 1e-11, "the windows leave a sample uncovered");
    const NDArray frames = irfft(swap_axes(at_least_f32(x), -3, -2), {.n = n_fft});
    return (overlapped(frames * framing.window) / cover).astype(x.dtype());
  });
}

NDArray hann_window(int64_t length, DType dtype) {
  return under_name("hann_window", [&] {
    require(is_floating(dtype), "dtype must be floating, but is ", dtype);
    if (length == 1) return ones({1}, dtype);
    return square(sin(linspace(0, std::numbers::pi, length, {false, DType::f64}))).astype(dtype);
  });
}

}  // namespace tenon
