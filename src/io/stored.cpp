#include "io/stored.hpp"

#include <algorithm>
#include <cstring>

#include "core/array.hpp"
#include "core/copy.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/settings.hpp"

namespace tenon::io {
namespace {

Buffer to_row_major(const Desc& desc, const void* data) {
  const Desc plain(desc.shape, desc.dtype);
  Buffer buffer = allocate_for(plain);
  const ThreadGuard threads(active_settings().threads);
  copy_elements(desc, data, plain, buffer.get());
  return buffer;
}

}  // namespace

DType find_dtype(std::span<const TypeName> names, std::string_view name) {
  std::vector<std::string> known;
  for (const TypeName& each : names) {
    if (each.name == name) return each.dtype;
    known.emplace_back(each.name);
  }
  fail("Tenon has no dtype for '", excerpt(name), "'; it reads ", listed(known));
}

std::string_view find_name(std::span<const TypeName> names, DType dtype) {
  const auto found = std::ranges::find(names, dtype, &TypeName::dtype);
  return found == names.end() ? "" : found->name;
}

std::string_view take(std::string_view& rest, uint64_t count, std::string_view part) {
  require(count <= rest.size(), "the file is cut off: ", part, " needs ", count, " bytes, but ",
          rest.size(), " remain");
  const std::string_view front = rest.substr(0, count);
  rest.remove_prefix(count);
  return front;
}

uint64_t from_little_endian(std::string_view bytes) {
  uint64_t number = 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

std::string to_little_endian(uint64_t number, size_t bytes) {
  return {reinterpret_cast<const char*>(&number), bytes};
}

std::string excerpt(std::string_view raw) {
  constexpr size_t longest = 160;
  std::string shown(raw.substr(0, longest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return raw.size() > longest ? shown + "..." : shown;
}

void refuse_format(std::string_view bytes, std::string_view format) {
  const std::string identity = identify_file(bytes);
  fail("this is not ", format, identity.empty() ? "" : ": it is ", identity);
}

void parse_within(std::string_view source, FunctionRef<void()> parse) {
  try {
    parse();
  } catch (const InvalidArgument& error) {
    fail<FileError>(source, ": ", error.what());
  } catch (...) {
    rethrow_within(source);
  }
}

NDArray read_elements(const Desc& stored, std::string_view bytes, bool big_endian) {
  Buffer buffer = allocate_for(stored);
  char* const data = reinterpret_cast<char*>(buffer.get());
  std::ranges::copy(bytes, data);
  const size_t width = size_of(stored.dtype);
  if (big_endian) {
    for (size_t at = 0; at < bytes.size(); at += width) std::reverse(data + at, data + at + width);
  }
  if (stored.dtype == DType::boolean) {
    std::replace_if(data, data + bytes.size(), [](char byte) { return byte != 0; }, 1);
  }
  if (!stored.is_row_major()) buffer = to_row_major(stored, data);
  return adopt(Desc(stored.shape, stored.dtype), std::move(buffer));
}

void write_elements(AtomicFile& file, const NDArray& array) {
  Elements elements = readable_elements(array);
  if (!elements.desc.is_row_major()) {
    elements.buffer = to_row_major(elements.desc, elements.data);
    elements.data = elements.buffer.get();
  }
  file.write({static_cast<const char*>(elements.data), array.size() * size_of(array.dtype())});
}

}  // namespace tenon::io
