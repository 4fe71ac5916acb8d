// Fourier transforms, and the weights that turn their bins into mel bands.

#include <algorithm>
#include <cmath>

#include "onnx/limits.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/dft.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

constexpr TypeChoice mel_type{"output_datatype"};

NDArray import_dft(const Call& call) {
  const NodeAttributes& node = call.node;
  const int64_t axis = node.opset < 20 ? node.integer("axis", 1)
                       : call.has(2)   ? call[2].item<int64_t>()
                                       : -2;
  const Size length = call.has(1) ? call.size(1) : 0;
  if (call.has(1) && length <= 0) fail({"its length must be positive, but is ", length});
  if (length > max_generated_elements) check_generated(HUGE_VAL);
  return sized::call(
      "dft", {call[0]},
      {{"axis", axis}, {"inverse", node.flag("inverse")}, {"onesided", node.flag("onesided")}},
      {{"length", {length}}})[0];
}

// PyTorch exports a phase as the arc tangent of a quotient, which is NaN at 0 and minus pi where it
// meant pi. Such models work in ONNX Runtime, since its rounding errors leave no exact zeros. So
// the imaginary parts get a positive error, far below any that the transform itself makes.
NDArray off_the_real_axis(const NDArray& spectra, const NDArray& frames) {
  const double share = spectra.dtype() == DType::f64 ? 0x1p-70 : 0x1p-40;
  return spectra +
         max(abs(frames), {{2, 3}, true}) * from_vector<double>({0, share}).astype(spectra.dtype());
}

NDArray import_stft(const Call& call) {
  // PyTorch leaves out the last axis of a real signal.
  check_rank(call[0], "the signal", 2, 3);
  const NDArray signal = call[0].rank() == 2 ? unsqueeze(call[0], {2}) : call[0];
  const Size samples = sized::size(signal, 1);
  const Size step = call.size(1);
  const Size length = call.has(3) ? call.size(3) : call.has(2) ? sized::size(call[2]) : samples;
  if (step <= 0 || length <= 0 || length > samples)
    fail({"it cannot cut ", samples, " samples into frames of ", length, " that lie ", step,
          " apart"});
  const NDArray starts = sized::arange((samples - length) / step + 1) * scalar_of(step);
  NDArray frames = gather(signal, unsqueeze(starts, {1}) + sized::arange(length), 1);
  if (call.has(2) && sized::size(call[2]) != length)
    fail({"the window ", call[2].shape(), " does not suit frames of ", length});
  if (call.has(2)) frames = frames * sized::reshape(call[2], {length, 1});
  const bool is_onesided = call.node.flag("onesided", true);
  const NDArray spectra = dft(frames, {.onesided = is_onesided && sized::size(signal, 2) == 1});
  return off_the_real_axis(sized::slice(spectra, 2, 0, is_onesided ? length / 2 + 1 : length),
                           frames);
}

// Each band is a triangle between whole bins, from the peak before it to the one after.
NDArray import_mel_weight_matrix(const Call& call) {
  const auto bands = call[0].item<int64_t>();
  const auto length = call[1].item<double>();
  const auto rate = call[2].item<double>();
  const double bins = std::floor(length / 2) + 1;
  if (bands < 0 || length < 0 || rate <= 0)
    fail({"its sizes and its sample rate must be positive"});
  check_generated(bins * (static_cast<double>(bands) + 2));
  const auto mels = [&](size_t input) { return std::log1p(call[input].item<double>() / 700); };
  const double lowest = mels(3);
  const double step = (mels(4) - lowest) / static_cast<double>(bands + 2);
  std::vector<int64_t> peaks;
  for (int64_t band = 0; band < bands + 2; ++band) {
    const double bin = std::floor((length + 1) * 700 * std::expm1(lowest + step * band) / rate);
    if (!(bin >= 0 && bin < bins)) fail({"its edges must lie between 0 and half the sample rate"});
    peaks.push_back(static_cast<int64_t>(bin));
  }
  std::vector<double> weights(static_cast<int64_t>(bins) * bands);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = peaks[band + 1];
    for (int64_t bin = std::min(peaks[band], peak); bin <= std::max(peaks[band + 2], peak); ++bin) {
      const int64_t foot = peaks[bin < peak ? band : band + 2];
      weights[bin * bands + band] =
          bin == peak
              ? 1
              : std::fabs(static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
    }
  }
  return from_vector(weights, {static_cast<int64_t>(bins), bands})
      .astype(mel_type.of(call.node).value_or(DType::f32));
}

constexpr Operator signal_table[] = {
    {"DFT", import_dft, {.reads = {1, 2}, .reads_as_sizes = {1}}},
    {"MelWeightMatrix",
     import_mel_weight_matrix,
     {.reads = {0, 1, 2, 3, 4}, .refusal = refuse_others<mel_type>}},
    {"STFT", rounded_once<import_stft>, {.reads = {1, 3}, .reads_as_sizes = {1, 3}}},
};

}  // namespace

std::span<const Operator> signal_operators() { return signal_table; }

}  // namespace tenon::onnx
