#pragma once

#include <optional>

#include "tenon/ndarray.hpp"

// A complex number is a last axis of two, as in `dft`. Values are PyTorch's.

namespace tenon {

struct RealFftOptions {
  /// The length n of the signal. By default it is that of x, or for the inverse 2 * (M - 1).
  std::optional<int64_t> n = {};
  int64_t axis = -1;  ///< Of the real signal.
};

/// The first n / 2 + 1 frequencies [..., M, ..., 2] of a real x, which is cut or padded to n.
TENON_API NDArray rfft(const NDArray& x, const RealFftOptions& options = {});

/// The real signal that has the first frequencies x [..., M, ..., 2].
TENON_API NDArray irfft(const NDArray& x, const RealFftOptions& options = {});

struct StftOptions {
  std::optional<int64_t> hop_length = {};  ///< From one frame to the next; by default n_fft / 4.
  NDArray window = {};  ///< By default ones. A shorter one stands in the middle of the frame.
  bool center = true;   ///< The signal is first reflected by n_fft / 2 at both ends.
};

/// The spectra [..., n_fft / 2 + 1, frames, 2] of the frames of a real x [..., samples].
TENON_API NDArray stft(const NDArray& x, int64_t n_fft, const StftOptions& options = {});

/// The signal [..., samples] whose `stft` is nearest to x. The windows must cover every sample.
TENON_API NDArray istft(const NDArray& x, int64_t n_fft, const StftOptions& options = {});

/// The periodic Hann window, which is the usual one for `stft`.
TENON_API NDArray hann_window(int64_t length, DType dtype = DType::f32);

}  // namespace tenon
