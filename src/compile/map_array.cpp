#include "compile/constant.hpp"
#include "core/errors.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"

namespace tenon {

NDArray map_array(const MappedFile& file, size_t offset, const Shape& shape, DType dtype) {
  const Desc desc(shape, dtype);
  const size_t available = file.bytes().size();
  require<FileError>(offset <= available && desc.span_bytes() <= available - offset,
                     "map_array: ", to_string(desc), " at offset ", offset,
                     " does not fit in a file of ", available, " bytes");
  const std::string_view bytes = file.bytes().substr(offset, desc.span_bytes());

  const auto load = [=] {
    const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % size_of(dtype) == 0;
    // A few bytes in use would keep many pages around them in memory.
    constexpr size_t smallest_borrowed = size_t{256} << 10;
    if (is_aligned && dtype != DType::boolean && bytes.size() >= smallest_borrowed) {
      NDArray array = borrow(const_cast<char*>(bytes.data()), shape, dtype,
                             {.owner = file.owner(), .read_only = true});
      array.freeze();
      return array;
    }
    const NDArray array = from_bytes(bytes.data(), bytes.size(), shape, dtype);
    file.release(bytes);
    return array;
  };
  return lazy_array(std::make_shared<Constant>(
      desc, Constant::Source{bytes.data(), load, [=] { file.release(bytes); }}));
}

}  // namespace tenon
