#include "photo.hpp"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <tenon/tenon.hpp>

namespace examples {
namespace {

using tenon::NDArray;

[[noreturn]] void refuse(const std::string& path, const std::string& reason) {
  throw tenon::FileError("cannot read the photo '" + path + "': " + reason);
}

NDArray decode_jpeg(const std::string& path, std::string_view bytes) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status != 0) refuse(path, tjGetErrorStr2(decoder.get()));
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colour_space = 0;
  check(tjDecompressHeader3(decoder.get(), data, bytes.size(), &width, &height, &subsampling,
                            &colour_space));
  NDArray pixels = tenon::empty({height, width, 3}, tenon::DType::u8);
  check(tjDecompress2(decoder.get(), data, bytes.size(), pixels.mutable_data<uint8_t>(), width, 0,
                      height, TJPF_RGB, 0));
  return pixels;
}

NDArray decode_png(const std::string& path, std::string_view bytes) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&image, png_image_free);
  const auto check = [&](int succeeded) {
    if (succeeded == 0) refuse(path, image.message);
  };
  check(png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()));
  image.format = PNG_FORMAT_RGB;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  // Transparent pixels are blended with what the array holds.
  NDArray pixels = tenon::full({image.height, image.width, 3}, 255, tenon::DType::u8);
  check(png_image_finish_read(&image, nullptr, pixels.mutable_data<uint8_t>(), 0, nullptr));
  return pixels;
}

}  // namespace

NDArray read_photo(const std::string& path) {
  const tenon::MappedFile file(path);
  if (file.bytes().starts_with("\xFF\xD8")) return decode_jpeg(path, file.bytes());
  if (file.bytes().starts_with("\x89PNG")) return decode_png(path, file.bytes());
  refuse(path, "it is neither a JPEG nor a PNG file");
}

NDArray prepare_photo(const NDArray& pixels, int64_t size) {
  constexpr double kept_share = 0.95;
  const auto side = static_cast<int64_t>(static_cast<double>(size) / kept_share);
  const int64_t shorter = std::min(pixels.size(0), pixels.size(1));
  NDArray x = unsqueeze(transpose(pixels.astype(tenon::DType::f32), {2, 0, 1}), {0});
  // These options give Pillow's bicubic filter, which the network was trained with.
  x = resize(x, {.size = {x.size(2) * side / shorter, x.size(3) * side / shorter},
                 .mode = tenon::Interpolation::cubic,
                 .antialias = true,
                 .exclude_outside = true,
                 .cubic_coefficient = -0.5});
  for (const int64_t axis : {2, 3}) {
    const int64_t margin = (x.size(axis) - size + 1) / 2;
    x = slice(x, axis, margin, margin + size);
  }
  const NDArray mean = tenon::from_vector<float>({0.485F, 0.456F, 0.406F}, {3, 1, 1});
  const NDArray deviation = tenon::from_vector<float>({0.229F, 0.224F, 0.225F}, {3, 1, 1});
  return (clip(x / 255, {0, 1}) - mean) / deviation;
}

}  // namespace examples
