#pragma once

#include <string>
#include <tenon/ndarray.hpp>

namespace examples {

/// The pixels of a JPEG or PNG file, as u8 [H, W, 3].
tenon::NDArray read_photo(const std::string& path);

/// Scales, crops and normalises pixels [H, W, 3] into [1, 3, size, size], as timm does for its
/// ImageNet ResNets.
tenon::NDArray prepare_photo(const tenon::NDArray& pixels, int64_t size);

}  // namespace examples
