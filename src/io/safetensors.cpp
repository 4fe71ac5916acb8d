#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "io/stored.hpp"
#include "tenon/io.hpp"

namespace tenon {
namespace {

using Json = nlohmann::json;

constexpr size_t length_bytes = 8;
constexpr uint64_t largest_header = 100'000'000;  // The format's own limit.
constexpr const char* metadata_key = "__metadata__";
/// In the metadata: a JSON list of the arrays' names, if their data had to take another order.
constexpr const char* order_key = "tenon.order";

constexpr io::TypeName type_names[] = {
    {"F32", DType::f32},      {"F64", DType::f64}, {"BF16", DType::bf16}, {"F16", DType::f16},
    {"I8", DType::i8},        {"U8", DType::u8},   {"I32", DType::i32},   {"I64", DType::i64},
    {"BOOL", DType::boolean}, {"I16", DType::i16}, {"U16", DType::u16},   {"U32", DType::u32},
    {"U64", DType::u64}};

/// An array, and its range among the bytes that follow the header.
struct Entry {
  std::string name;
  Desc desc;
  int64_t begin;
  int64_t end;
};

Dims sizes_in(const Json& object, const char* key) {
  const auto list = object.find(key);
  require(list != object.end() && list->is_array(), "it has no list '", key, "'");
  Dims sizes;
  for (const Json& size : *list) {
    require(size.is_number_unsigned() && size.get<uint64_t>() <= uint64_t{INT64_MAX}, "'", key,
            "' holds something that is not a size");
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

Entry parse_entry(const std::string& name, const Json& object) {
  try {
    const auto type = object.find("dtype");
    require(type != object.end() && type->is_string(), "it has no dtype");
    const Desc desc(sizes_in(object, "shape"),
                    io::find_dtype(type_names, type->get<std::string>()));
    const Dims range = sizes_in(object, "data_offsets");
    require(range.size() == 2 && range[1] - range[0] == static_cast<int64_t>(desc.span_bytes()),
            to_string(desc), " takes ", desc.span_bytes(), " bytes, but its offsets are ", range);
    return {name, desc, range[0], range[1]};
  } catch (...) {
    rethrow_within(text("array '", io::excerpt(name), "'"));
  }
}

Metadata parse_metadata(const Json& object) {
  Metadata metadata;
  if (object.is_null()) return metadata;
  require(object.is_object(), "the metadata is not a table of strings");
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    require(value.is_string(), "metadata '", io::excerpt(key), "' is not a string");
    metadata[key] = value.get<std::string>();
  }
  return metadata;
}

/// Takes the length and the header off the front of `bytes`.
Json take_header(std::string_view& bytes) {
  const size_t start = bytes.find_first_not_of(" \t\r\n", length_bytes);
  const bool is_short = start == std::string_view::npos;
  const bool plausible = is_short ? identify_file(bytes).empty() : bytes[start] == '{';
  if (!plausible || io::from_little_endian(bytes.substr(0, length_bytes)) > UINT32_MAX) {
    io::refuse_format(bytes, "a safetensors file");
  }
  const uint64_t length =
      io::from_little_endian(io::take(bytes, length_bytes, "the header's length"));
  const std::string_view source = io::take(bytes, length, "the header");
  require(length <= largest_header, "the header has ", length, " bytes, above the limit of ",
          largest_header);
  try {
    return Json::parse(source);
  } catch (const Json::exception& error) {
    fail("the header is damaged: ", io::excerpt(error.what()));
  }
}

/// Sorts the entries, which must tile `data`. So no header can ask for more than the file holds.
void check_coverage(std::vector<Entry>& entries, std::string_view data) {
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    require(entry.begin == covered, "array '", io::excerpt(entry.name), "' starts at byte ",
            entry.begin, ", but the one before it ends at ", covered);
    covered = entry.end;
  }
  io::take(data, covered, "the arrays' data");
  require(data.empty(), data.size(), " bytes at the end belong to no array");
}

/// Puts the arrays in the order that the metadata lists, unless another program has changed them.
void restore_order(NamedArrays& arrays, Metadata& metadata) {
  const auto stored = metadata.extract(order_key);
  if (!stored) return;
  const Json names = Json::parse(stored.mapped(), nullptr, /*allow_exceptions=*/false);
  if (!names.is_array()) return;
  NamedArrays ordered;
  for (const Json& name : names) {
    const auto found = name.is_string() ? arrays.find(name.get<std::string>()) : arrays.end();
    if (found != arrays.end()) ordered[found->first] = found->second;
  }
  if (ordered.size() == arrays.size()) arrays = std::move(ordered);
}

/// `source` gives the array for some of the bytes.
NamedArrays parse(std::string_view bytes, Metadata* metadata,
                  FunctionRef<NDArray(const Desc&, std::string_view)> source) {
  const Json header = take_header(bytes);
  std::vector<Entry> entries;
  Metadata found;
  for (const auto& [name, value] : header.get_ref<const Json::object_t&>()) {
    if (name == metadata_key)
      found = parse_metadata(value);
    else
      entries.push_back(parse_entry(name, value));
  }
  check_coverage(entries, bytes);

  NamedArrays arrays;
  for (const auto& [name, desc, begin, end] : entries) {
    arrays[name] = source(desc, bytes.substr(begin, end - begin));
  }
  restore_order(arrays, found);
  if (metadata != nullptr) *metadata = std::move(found);
  return arrays;
}

NamedArrays parse_from(std::string_view source, std::string_view bytes, Metadata* metadata) {
  NamedArrays arrays;
  const auto copy = [](const Desc& desc, std::string_view data) {
    return io::read_elements(desc, data);
  };
  io::parse_within(source, [&] { arrays = parse(bytes, metadata, copy); });
  return arrays;
}

NamedArrays map_one_file(const std::string& path, Metadata* metadata) {
  const MappedFile file(path);
  const auto map = [&](const Desc& desc, std::string_view data) {
    return map_array(file, data.data() - file.bytes().data(), desc.shape, desc.dtype);
  };
  NamedArrays arrays;
  io::parse_within(text("cannot load '", path, "'"),
                   [&] { arrays = parse(file.bytes(), metadata, map); });
  return arrays;
}

NamedArrays map_shards(const std::filesystem::path& folder, std::string_view index,
                       Metadata& metadata) {
  const Json document = Json::parse(index, nullptr, /*allow_exceptions=*/false);
  if (document.is_discarded()) io::refuse_format(index, "valid JSON");
  const auto places = document.find("weight_map");
  require(places != document.end() && places->is_object(), "it has no table 'weight_map'");
  std::map<std::string, NamedArrays> shards;
  NamedArrays arrays;
  for (const auto& [name, place] : places->get_ref<const Json::object_t&>()) {
    const std::filesystem::path file = place.is_string() ? place.get<std::string>() : "";
    require(!file.empty() && file == file.filename(), "the shard of array '", io::excerpt(name),
            "' must be a file beside the index");
    const auto [shard, is_new] = shards.try_emplace(file);
    if (is_new) {
      Metadata own;
      shard->second = map_one_file(folder / file, &own);
      metadata.merge(own);
    }
    require(shard->second.contains(name), "array '", io::excerpt(name), "' is not in its shard '",
            io::excerpt(shard->first), "'");
    arrays[name] = shard->second.at(name);
  }
  return arrays;
}

/// The names in an order in which each array starts at a multiple of its element's size. The format
/// has no padding, so the wider elements go first if need be.
std::vector<std::string> aligned_order(const NamedArrays& arrays) {
  bool is_aligned = true;
  size_t begin = 0;
  for (const auto& [name, array] : arrays) {
    require(name != metadata_key, "save_safetensors: the name ", metadata_key, " is reserved");
    require(array.defined(), "save_safetensors: array '", name, "' is undefined");
    is_aligned = is_aligned && begin % size_of(array.dtype()) == 0;
    begin += array.size() * size_of(array.dtype());
  }
  std::vector<std::string> names = arrays.names();
  const auto width = [&](const std::string& name) { return size_of(arrays[name].dtype()); };
  if (!is_aligned) std::ranges::stable_sort(names, std::greater(), width);
  return names;
}

std::string header_for(const NamedArrays& arrays, const std::vector<std::string>& order,
                       const Metadata& metadata) {
  require(!metadata.contains(order_key), "save_safetensors: the key ", order_key, " is reserved");
  Json header = Json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  int64_t begin = 0;
  for (const std::string& name : order) {
    const NDArray& array = arrays[name];
    const int64_t end =
        checked_add(begin, array.size() * static_cast<int64_t>(size_of(array.dtype())));
    header[name] = {{"dtype", io::find_name(type_names, array.dtype())},
                    {"shape", std::vector<int64_t>(array.shape().begin(), array.shape().end())},
                    {"data_offsets", {begin, end}}};
    begin = end;
  }

  std::string source;
  try {
    if (order != arrays.names()) header[metadata_key][order_key] = Json(arrays.names()).dump();
    source = header.dump();
  } catch (const Json::type_error&) {
    fail("save_safetensors: names and metadata must be UTF-8");
  }
  source.resize(round_up(std::ssize(source), length_bytes), ' ');
  require(source.size() <= largest_header, "save_safetensors: names and metadata take ",
          source.size(), " bytes, above the format's limit of ", largest_header);
  return io::to_little_endian(source.size(), length_bytes) + source;
}

}  // namespace

NamedArrays load_safetensors(const std::string& path, Metadata* metadata) {
  return parse_from(text("cannot load '", path, "'"), MappedFile(path).bytes(), metadata);
}

NamedArrays map_safetensors(const std::string& path, Metadata* metadata) {
  if (!path.ends_with(".json")) return map_one_file(path, metadata);
  const MappedFile index(path);
  NamedArrays arrays;
  Metadata found;
  io::parse_within(text("cannot load '", path, "'"), [&] {
    arrays = map_shards(std::filesystem::path(path).parent_path(), index.bytes(), found);
  });
  if (metadata != nullptr) *metadata = std::move(found);
  return arrays;
}

NamedArrays parse_safetensors(std::string_view bytes, Metadata* metadata) {
  return parse_from("parse_safetensors", bytes, metadata);
}

void save_safetensors(const std::string& path, const NamedArrays& arrays,
                      const Metadata& metadata) {
  const std::vector<std::string> order = aligned_order(arrays);
  const std::string header = header_for(arrays, order, metadata);
  AtomicFile file(path);
  file.write(header);
  for (const std::string& name : order) io::write_elements(file, arrays[name]);
  file.commit();
}

}  // namespace tenon
