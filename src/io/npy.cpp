#include <charconv>
#include <optional>

#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "io/stored.hpp"
#include "tenon/io.hpp"

namespace tenon {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

constexpr io::TypeName npy_type_names[] = {
    {"f4", DType::f32}, {"f8", DType::f64}, {"f2", DType::f16}, {"i1", DType::i8},
    {"u1", DType::u8},  {"i4", DType::i32}, {"i8", DType::i64}, {"b1", DType::boolean},
    {"i2", DType::i16}, {"u2", DType::u16}, {"u4", DType::u32}, {"u8", DType::u64}};

/// Reads the Python literals of a header, one after another.
class Literals {
 public:
  explicit Literals(std::string_view source) : rest_(source) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(token);
  }

  /// Calls `read_item` for each item between the brackets.
  void items(std::string_view open, std::string_view close, FunctionRef<void()> read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const char quote = accept("'") ? '\'' : '"';
    if (quote == '"' && !accept("\"")) refuse("a string");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) refuse("the end of a string");
    const std::string_view value = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return value;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) refuse("True or False");
    return false;
  }

  int64_t integer() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{}) refuse("a 64-bit integer");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote this.
    return value;
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    fail("the header is damaged: expected ", wanted, " at \"", io::excerpt(rest_.substr(0, 20)),
         "\"");
  }

  std::string_view rest_;
};

struct Header {
  Desc stored;
  bool big_endian;
};

Header parse_header(std::string_view source) {
  std::optional<std::string_view> type;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  Literals literals(source);
  literals.items("{", "}", [&] {
    const std::string_view key = literals.string();
    literals.expect(":");
    if (key == "descr") {
      require(!literals.accept("["), "it holds a structured array, for which Tenon has no dtype");
      type = literals.string();
    } else if (key == "fortran_order") {
      fortran_order = literals.boolean();
    } else {
      require(key == "shape", "the header is damaged: it has the key '", io::excerpt(key), "'");
      shape = Shape{};
      literals.items("(", ")", [&] { shape->push_back(literals.integer()); });
    }
  });
  require(type && fortran_order && shape,
          "the header is damaged: it lacks descr, fortran_order or shape");

  const bool big_endian = type->starts_with('>');
  if (type->find_first_of("<>|=") == 0) type->remove_prefix(1);
  require(type != "O", "it holds pickled Python objects, not numbers");
  Desc stored(*shape, io::find_dtype(npy_type_names, *type));
  if (*fortran_order) {
    Dims order;
    for (size_t axis = shape->size(); axis-- > 0;) order.push_back(static_cast<int64_t>(axis));
    stored.layout = Layout::ordered(*shape, order);
  }
  return {stored, big_endian};
}

NDArray parse(std::string_view bytes) {
  if (bytes.empty() || !magic.starts_with(bytes.substr(0, magic.size()))) {
    io::refuse_format(bytes, "a .npy file");
  }
  const uint8_t version = io::take(bytes, magic.size() + 2, "its signature")[magic.size()];
  require(version >= 1 && version <= 3, "it has .npy version ", version, "; Tenon reads 1 to 3");
  const uint64_t length =
      io::from_little_endian(io::take(bytes, version == 1 ? 2 : 4, "the header's length"));
  const auto [stored, big_endian] = parse_header(io::take(bytes, length, "the header"));
  const std::string_view elements =
      io::take(bytes, stored.span_bytes(), text(stored.dtype, stored.shape));
  return io::read_elements(stored, elements, big_endian);
}

NDArray parse_from(std::string_view source, std::string_view bytes) {
  NDArray array;
  io::parse_within(source, [&] { array = parse(bytes); });
  return array;
}

std::string header_for(const NDArray& array) {
  const std::string_view type = io::find_name(npy_type_names, array.dtype());
  require(!type.empty(), "save_npy: NumPy has no ", array.dtype(),
          "; cast the array to f32, or save it as safetensors");
  std::vector<std::string> sizes;
  for (const int64_t size : array.shape()) sizes.push_back(text(size));
  std::string header = text("{'descr': '", size_of(array.dtype()) == 1 ? "|" : "<", type,
                            "', 'fortran_order': False, 'shape': (", listed(sizes),
                            sizes.size() == 1 ? "," : "", "), }");

  // The format wants the elements to start on a multiple of 64 bytes, after a line's end.
  const std::string signature = text(magic, io::to_little_endian(1, 2));
  const auto before = static_cast<int64_t>(signature.size()) + 2;
  header.resize(round_up(before + std::ssize(header) + 1, 64) - before, ' ');
  header.back() = '\n';
  return signature + io::to_little_endian(header.size(), 2) + header;
}

}  // namespace

NDArray load_npy(const std::string& path) {
  return parse_from(text("cannot load '", path, "'"), MappedFile(path).bytes());
}

NDArray parse_npy(std::string_view bytes) { return parse_from("parse_npy", bytes); }

void save_npy(const std::string& path, const NDArray& array) {
  const std::string header = header_for(array);
  AtomicFile file(path);
  file.write(header);
  io::write_elements(file, array);
  file.commit();
}

}  // namespace tenon
