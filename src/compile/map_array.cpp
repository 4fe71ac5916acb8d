#include "compile/constant.hpp"
#include "core/array.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/settings.hpp"
#include "tenon/creation.hpp"
#include "tenon/io.hpp"

namespace tenon {

NDArray map_array(const MappedFile& file, size_t offset, const Shape& shape, DType dtype) {
  const Desc desc(shape, dtype);
  const size_t available = file.bytes().size();
  require<FileError>(offset <= available && desc.span_bytes() <= available - offset,
                     "map_array: ", to_string(desc), " at offset ", offset,
                     " does not fit in a file of ", available, " bytes");
  const auto load = [=] {
    // Any byte but 0 is true.
    const NDArray array = empty(shape, dtype == DType::boolean ? DType::u8 : dtype);
    auto* const data = static_cast<std::byte*>(elements_of(array).data);
    const ThreadGuard threads(active_settings().threads);
    parallel_for(
        static_cast<int64_t>(desc.span_bytes()), grain_for(1) * 16,
        [&](int64_t begin, int64_t end) { file.read(offset + begin, end - begin, data + begin); });
    return array.astype(dtype);
  };
  return lazy_array(
      std::make_shared<Constant>(desc, Constant::Source{file.bytes().data() + offset, load}));
}

}  // namespace tenon
