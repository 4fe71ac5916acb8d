#include "tenon/gguf.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <optional>

#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "io/stored.hpp"
#include "tenon/block_formats.hpp"
#include "tenon/io.hpp"

namespace tenon {
namespace {

struct GgufType {
  uint32_t number;
  std::string_view name;
  std::optional<DType> dtype = {};  ///< Empty if Tenon does not read it.
  BlockFormat format = BlockFormat::dense;
};

constexpr GgufType gguf_types[] = {{0, "F32", DType::f32},
                                   {1, "F16", DType::f16},
                                   {30, "BF16", DType::bf16},
                                   {28, "F64", DType::f64},
                                   {24, "I8", DType::i8},
                                   {25, "I16", DType::i16},
                                   {26, "I32", DType::i32},
                                   {27, "I64", DType::i64},
                                   {2, "Q4_0", DType::u8, BlockFormat::q4_0},
                                   {3, "Q4_1", DType::u8, BlockFormat::q4_1},
                                   {6, "Q5_0", DType::u8, BlockFormat::q5_0},
                                   {7, "Q5_1", DType::u8, BlockFormat::q5_1},
                                   {8, "Q8_0", DType::u8, BlockFormat::q8_0},
                                   {12, "Q4_K", DType::u8, BlockFormat::q4_k},
                                   {13, "Q5_K", DType::u8, BlockFormat::q5_k},
                                   {14, "Q6_K", DType::u8, BlockFormat::q6_k},
                                   {9, "Q8_1"},
                                   {10, "Q2_K"},
                                   {11, "Q3_K"},
                                   {15, "Q8_K"},
                                   {16, "IQ2_XXS"},
                                   {17, "IQ2_XS"},
                                   {18, "IQ3_XXS"},
                                   {19, "IQ1_S"},
                                   {20, "IQ4_NL"},
                                   {21, "IQ3_S"},
                                   {22, "IQ2_S"},
                                   {23, "IQ4_XS"},
                                   {25, "I16"},
                                   {29, "IQ1_M"},
                                   {34, "TQ1_0"},
                                   {35, "TQ2_0"},
                                   {39, "MXFP4"}};

const GgufType& gguf_type(uint32_t number) {
  const auto* const found = std::ranges::find(gguf_types, number, &GgufType::number);
  if (found != std::end(gguf_types) && found->dtype) return *found;
  std::vector<std::string> readable;
  for (const GgufType& type : gguf_types) {
    if (type.dtype) readable.emplace_back(type.name);
  }
  fail("its type is ", found != std::end(gguf_types) ? text(found->name) : text("number ", number),
       ", but Tenon reads ", listed(readable));
}

/// A tensor that is yet to be given its data.
struct GgufRecord {
  std::string name;
  GgufTensor tensor;
  Desc stored;
  uint64_t offset;
};

class GgufReader {
 public:
  /// Gives the array for the bytes at an offset into the file.
  using Source = FunctionRef<NDArray(const Desc& stored, size_t offset)>;

  explicit GgufReader(std::string_view bytes) : bytes_(bytes), rest_(bytes) {}

  Gguf read(Source source) {
    if (!rest_.starts_with("GGUF")) io::refuse_format(bytes_, "a GGUF file");
    number<uint32_t>("the signature");
    const auto version = number<uint32_t>("the version");
    require(version == 0 || version % (1U << 24) != 0,
            "it is big-endian, which Tenon does not read");
    require(version == 2 || version == 3, "its version is ", version, ", but Tenon reads 2 and 3");
    const uint64_t tensors = count("tensors", 24);
    Gguf file;
    for (uint64_t keys = count("keys", 13); keys > 0; --keys) read_key(file);
    std::vector<GgufRecord> records;
    while (records.size() < tensors) records.push_back(record());

    const int64_t start = round_up(std::ssize(bytes_) - std::ssize(rest_), alignment_of(file));
    const uint64_t size = std::max<int64_t>(std::ssize(bytes_) - start, 0);
    uint64_t taken = 0;
    for (auto& [name, tensor, stored, offset] : records) {
      const uint64_t bytes = stored.span_bytes();
      require(offset <= size && bytes <= size - offset, "the file is cut off: tensor '",
              io::excerpt(name), "' needs ", bytes, " bytes from byte ", offset,
              " of the data, which has ", size);
      require((taken += bytes) <= size, "tensor '", io::excerpt(name), "' overlaps another");
      tensor.data = source(stored, std::min(start + offset, bytes_.size()));
      require(file.tensors.emplace(name, std::move(tensor)).second, "there are two tensors '",
              io::excerpt(name), "'");
    }
    return file;
  }

 private:
  template <class T>
  T number(std::string_view part) {
    T value{};
    const std::string_view bytes = io::take(rest_, sizeof value, part);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  /// A number of things that each take at least `least_bytes`, so that none can be absurd.
  uint64_t count(std::string_view things, uint64_t least_bytes) {
    const auto claimed = number<uint64_t>(text("the number of ", things));
    require(claimed <= rest_.size() / least_bytes, "it claims ", claimed, " ", things,
            ", but only ", rest_.size(), " bytes remain: the file is cut off or damaged");
    return claimed;
  }

  std::string string() {
    return std::string(io::take(rest_, number<uint64_t>("a string's length"), "a string"));
  }

  template <class Stored, class Held>
  GgufValue elements(bool is_list) {
    const auto next = [&]() -> Held {
      if constexpr (std::is_same_v<Held, std::string>)
        return string();
      else
        return static_cast<Held>(number<Stored>("a value"));
    };
    if (!is_list) return next();
    std::vector<Held> list(count("elements", sizeof(Stored)));
    for (auto&& element : list) element = next();
    return list;
  }

  GgufValue value() {
    constexpr uint32_t list_type = 9;
    auto type = number<uint32_t>("a type");
    const bool is_list = type == list_type;
    if (is_list) type = number<uint32_t>("a type");
    switch (type) {
      case 0: return elements<uint8_t, int64_t>(is_list);
      case 1: return elements<int8_t, int64_t>(is_list);
      case 2: return elements<uint16_t, int64_t>(is_list);
      case 3: return elements<int16_t, int64_t>(is_list);
      case 4: return elements<uint32_t, int64_t>(is_list);
      case 5: return elements<int32_t, int64_t>(is_list);
      case 6: return elements<float, double>(is_list);
      case 7: return elements<uint8_t, bool>(is_list);
      case 8: return elements<uint64_t, std::string>(is_list);
      case list_type: fail("it is a list of lists, which Tenon does not read");
      case 10: return elements<uint64_t, uint64_t>(is_list);
      case 11: return elements<int64_t, int64_t>(is_list);
      case 12: return elements<double, double>(is_list);
      default: fail("its type, number ", type, ", is unknown");
    }
  }

  void read_key(Gguf& file) {
    const std::string key = string();
    try {
      require(file.metadata.emplace(key, value()).second, "it comes twice");
    } catch (...) {
      rethrow_within(text("key '", io::excerpt(key), "'"));
    }
  }

  GgufRecord record() {
    const std::string name = string();
    try {
      const auto rank = number<uint32_t>("the rank");
      require(rank <= max_rank, "it claims ", rank, " axes");
      Shape shape;
      while (shape.size() < rank) shape.insert(0, number<int64_t>("the shape"));
      validate_shape(shape);
      const GgufType& type = gguf_type(number<uint32_t>("the type"));
      Shape stored = shape;
      if (const auto [values, bytes] = block_size(type.format); values > 0) {
        require(rank > 0 && shape.back() % values == 0, "its shape ", shape,
                " does not divide into blocks of ", values, ", as ", type.name, " needs");
        stored.back() = checked_multiply(shape.back() / values, bytes);
      }
      return {name,
              {shape, type.format, {}},
              Desc(stored, type.dtype.value_or(DType::u8)),
              number<uint64_t>("the offset")};
    } catch (...) {
      rethrow_within(text("tensor '", io::excerpt(name), "'"));
    }
  }

  static int64_t alignment_of(const Gguf& file) {
    const auto found = file.metadata.find("general.alignment");
    if (found == file.metadata.end()) return 32;
    const auto* const given = std::get_if<int64_t>(&found->second);
    require(given != nullptr && *given <= INT32_MAX && *given > 0 &&
                std::has_single_bit(static_cast<uint64_t>(*given)),
            "general.alignment is not a power of two");
    return *given;
  }

  std::string_view bytes_;
  std::string_view rest_;
};

Gguf map_gguf_part(const std::string& path) {
  const MappedFile file(path);
  Gguf part;
  io::parse_within(text("cannot load '", path, "'"), [&] {
    part = GgufReader(file.bytes()).read([&](const Desc& stored, size_t offset) {
      return map_array(file, offset, stored.shape, stored.dtype);
    });
  });
  return part;
}

int64_t split_number(const Gguf& file, const std::string& key, int64_t otherwise) {
  const auto found = file.metadata.find("split." + key);
  if (found == file.metadata.end()) return otherwise;
  require(std::holds_alternative<int64_t>(found->second), "split.", key, " is not an integer");
  return std::get<int64_t>(found->second);
}

/// How the name of a part ends, as in "-00002-of-00003.gguf".
std::string ending_of_part(int64_t index, int64_t parts) {
  std::array<char, 64> ending{};
  std::snprintf(ending.data(), ending.size(), "-%05jd-of-%05jd.gguf", intmax_t{index + 1},
                intmax_t{parts});
  return ending.data();
}

void join_other_parts(const std::string& path, Gguf& whole) {
  const int64_t parts = split_number(whole, "count", 1);
  if (parts <= 1) return;
  const std::string first = ending_of_part(0, parts);
  require(split_number(whole, "no", 0) == 0 && path.ends_with(first), "it is one of ", parts,
          " parts: give the first, whose name must end in ", first);
  for (int64_t index = 1; index < parts; ++index) {
    Gguf part =
        map_gguf_part(path.substr(0, path.size() - first.size()) + ending_of_part(index, parts));
    require(split_number(part, "no", index) == index, "part ", index + 1, " has another's number");
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty())
      fail("two parts have a tensor '", io::excerpt(part.tensors.begin()->first), "'");
  }
  const int64_t listed = split_number(whole, "tensors.count", std::ssize(whole.tensors));
  require(listed == std::ssize(whole.tensors), "its parts should have ", listed,
          " tensors, but have ", whole.tensors.size());
}

}  // namespace

Gguf load_gguf(const std::string& path) {
  Gguf whole = map_gguf_part(path);
  io::parse_within(text("cannot load '", path, "'"), [&] { join_other_parts(path, whole); });
  return whole;
}

Gguf parse_gguf(std::string_view bytes) {
  Gguf file;
  io::parse_within("parse_gguf", [&] {
    file = GgufReader(bytes).read([&](const Desc& stored, size_t offset) {
      return io::read_elements(stored, bytes.substr(offset, stored.span_bytes()));
    });
  });
  return file;
}

}  // namespace tenon
