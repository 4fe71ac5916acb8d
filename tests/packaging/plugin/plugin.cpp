#include <algorithm>
#include <tenon/tenon.hpp>
#include <vector>

/// Runs a convolution that is large enough to be threaded, and says whether it is right.
extern "C" bool convolve(int threads) {
  tenon::set_num_threads(threads);
  const std::vector<float> ones(64 * 32 * 32, 1);
  const tenon::NDArray image = tenon::from_vector<float>(ones, {1, 64, 32, 32});
  const tenon::NDArray weight = tenon::from_vector<float>(ones, {256, 64, 2, 2});
  const std::vector<float> output = tenon::conv(image, weight).to_vector<float>();
  return !output.empty() && std::ranges::all_of(output, [](float sum) { return sum == 256; });
}
