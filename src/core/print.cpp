#include <array>
#include <charconv>
#include <ostream>

#include "core/array.hpp"
#include "core/elements.hpp"
#include "core/errors.hpp"

namespace tenon {
namespace {

/// Writes nested rows with aligned columns, reading only the elements that it shows.
class Printer {
 public:
  explicit Printer(const NDArray& array)
      : elements_(elements_of(array)), abridged_(array.size() > most_shown) {}

  std::string print() {
    write(0, 0);  // The first pass finds the width.
    output_.clear();
    write(0, 0);
    return output_;
  }

 private:
  static constexpr int64_t most_shown = 256;
  static constexpr int64_t edge = 3;

  std::string element(int64_t offset) const {
    return with_element_type(elements_.desc.dtype, [&]<class T>() -> std::string {
      const T value = static_cast<const T*>(elements_.data)[offset];
      if constexpr (std::is_same_v<T, bool>) {
        return value ? "true" : "false";
      } else if constexpr (std::is_integral_v<T>) {
        return std::to_string(value);
      } else {
        std::array<char, 32> digits{};
        char* const first = digits.data();
        const auto real = convert<double>(value);
        return {
            first,
            std::to_chars(first, first + digits.size(), real, std::chars_format::general, 6).ptr};
      }
    });
  }

  int64_t offset_along(size_t axis, int64_t index) const {
    const Layout& layout = elements_.desc.layout;
    const int64_t block = static_cast<int>(axis) == layout.block_axis ? layout.block_size : 1;
    return index / block * layout.strides[axis] + index % block;
  }

  void write(size_t axis, int64_t offset) {
    const Shape& shape = elements_.desc.shape;
    if (axis == shape.size()) {
      const std::string value = element(offset);
      width_ = std::max(width_, value.size());
      output_.append(width_ - value.size(), ' ') += value;
      return;
    }
    const std::string separator =
        axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
    output_ += '[';
    for (int64_t i = 0; i < shape[axis]; ++i) {
      if (i > 0) output_ += separator;
      if (abridged_ && i == edge && shape[axis] > 2 * edge) {
        output_ += "..." + separator;
        i = shape[axis] - edge;
      }
      write(axis + 1, offset + offset_along(axis, i));
    }
    output_ += ']';
  }

  Elements elements_;
  bool abridged_;
  size_t width_ = 0;
  std::string output_;
};

}  // namespace

std::string to_string(const NDArray& array) {
  if (!array.defined()) return "undefined";
  const std::string type = text(array.dtype(), array.shape());
  if (!inside(array).storage) return type + " (traced)";
  if (array.size() == 0) return type + " []";
  return type + (array.rank() > 1 ? "\n" : " ") + Printer(array).print();
}

std::ostream& operator<<(std::ostream& stream, const NDArray& array) {
  return stream << to_string(array);
}

}  // namespace tenon
