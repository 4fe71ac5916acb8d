#include <nlohmann/json.hpp>

#include "io/samples.hpp"
#include "support/support.hpp"
#include "tenon/io.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::testing {
namespace {

std::string file_of(const std::string& header, size_t data_bytes = 0) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header +
         std::string(data_bytes, '\2');
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

std::string file_with(const std::string& entries, size_t data_bytes) {
  return file_of('{' + entries + '}', data_bytes);
}

TEST(Safetensors, ReadsWhatTheLibraryWrites) {
  Metadata metadata;
  const NamedArrays arrays = load_safetensors(sample("every_dtype.safetensors"), &metadata);
  EXPECT_EQ(metadata, (Metadata{{"format", "pt"}}));
  EXPECT_EQ(arrays.size(), 11U);
  for (const char* name : {"f32", "f64", "bf16", "f16", "i8", "u8", "i32", "i64", "bool"}) {
    EXPECT_TRUE(same(arrays[name], reshape(arange(0, 6), {2, 3}).astype(parse_dtype(name))))
        << name;
  }
  EXPECT_TRUE(same(arrays["empty"], zeros({0, 3})));
  EXPECT_TRUE(same(arrays["scalaire é"], full({}, 2.5)));
}

TEST(Safetensors, ReadsUnalignedArraysAndAnyTrueByte) {
  const NamedArrays arrays = parse_safetensors(
      file_with(entry("b", "BOOL", "3", "0,3") + ',' + entry("a", "I32", "", "3,7"), 7));
  EXPECT_EQ(arrays.names(), (std::vector<std::string>{"b", "a"}));
  EXPECT_TRUE(holds(arrays["b"].astype(DType::u8), {1, 1, 1}));
  EXPECT_EQ(arrays["a"].item<int32_t>(), 0x02020202);
  EXPECT_TRUE(parse_safetensors(file_of(R"({"__metadata__":null})")).empty());
}

TEST(Safetensors, KeepsNamesOrderValuesAndMetadata) {
  const TemporaryFolder folder;
  NamedArrays arrays = {{"z \"quoted\"\n", seeded({3}, 1, DType::u8)},
                        {"scalar", seeded({}, 2, DType::bf16)},
                        {"pair", seeded({2, 2}, 2, DType::f64)}};
  for (const Arrangement arrangement : arrangements) {
    arrays[name_of(arrangement)] = arranged(seeded({2, 17, 3, 4}, arrays.size()), arrangement);
  }
  arrays["nothing"] = zeros({2, 0});
  const Metadata metadata = {{"époque", "3"}, {"", "\\"}};
  const std::string path = folder / "poids à jour.safetensors";
  save_safetensors(path, arrays, metadata);

  Metadata found;
  const NamedArrays loaded = load_safetensors(path, &found);
  EXPECT_EQ(found, metadata);
  ASSERT_EQ(loaded.names(), arrays.names());
  for (const auto& [name, array] : arrays) EXPECT_TRUE(same(loaded[name], array)) << name;
  save_safetensors(path, {});
  EXPECT_TRUE(load_safetensors(path).empty());
}

TEST(Safetensors, ReadsAHeaderBetweenSpaces) {
  const std::string file = file_of(" \n\t {" + entry("a", "U8", "1", "0,1") + "}  ", 1);
  EXPECT_TRUE(holds(parse_safetensors(file)["a"], {2}));
  EXPECT_EQ(identify_file(file), "a safetensors file");
  EXPECT_TRUE(throws([&] { parse_safetensors(file.substr(0, 10)); }, "cut off"));
  EXPECT_THROW(parse_safetensors(file_of("  ") + "{}"), FileError);
}

TEST(Safetensors, AlignsEveryArrayAndKeepsTheirOrder) {
  const TemporaryFolder folder;
  NamedArrays arrays;
  for (const char* name : {"bool", "f32", "u8", "f16", "i64", "bf16", "f64", "i8", "i32"}) {
    arrays[name] = arange(0, 3).astype(parse_dtype(name));
  }
  save_safetensors(folder / "mixed", arrays);
  const std::string bytes = folder.read("mixed");
  const size_t data = bytes.find_first_not_of(' ', bytes.rfind("}}") + 2);
  const auto header = nlohmann::json::parse(bytes.substr(8, data - 8));

  Metadata metadata;
  const NamedArrays loaded = parse_safetensors(bytes, &metadata);
  EXPECT_EQ(loaded.names(), arrays.names());
  EXPECT_TRUE(metadata.empty());
  for (const auto& [name, array] : arrays) {
    const size_t begin = header[name]["data_offsets"][0];
    EXPECT_EQ((data + begin) % size_of(array.dtype()), 0) << name;
    EXPECT_TRUE(same(loaded[name], array)) << name;
  }
}

TEST(Safetensors, PassesOverAnOrderThatDoesNotFit) {
  for (const std::string order : {R"([\"b\"])", R"([\"b\",\"b\",1])", "{"}) {
    const std::string entries = entry("a", "U8", "", "0,1") + ',' + entry("b", "U8", "", "1,2") +
                                R"(,"__metadata__":{"tenon.order":")" + order + "\"}";
    EXPECT_EQ(parse_safetensors(file_with(entries, 2)).names(),
              (std::vector<std::string>{"a", "b"}));
  }
}

TEST(Safetensors, RefusesASaveBeforeTouchingTheFile) {
  const TemporaryFolder folder;
  const std::string path = folder.write("old", "old");
  EXPECT_TRUE(throws([&] { save_safetensors(path, {{"__metadata__", ones({1})}}); }, "reserved"));
  EXPECT_TRUE(throws([&] { save_safetensors(path, {{"w", NDArray()}}); }, "'w' is undefined"));
  EXPECT_TRUE(throws([&] { save_safetensors(path, {{"\xFF", ones({1})}}); }, "UTF-8"));
  EXPECT_EQ(folder.read("old"), "old");
}

TEST(Safetensors, SaysThatAFileIsCutOffWhereverItIs) {
  const std::string whole = bytes_of(sample("every_dtype.safetensors"));
  for (size_t size = 1; size < whole.size(); ++size) {
    ASSERT_TRUE(throws([&] { parse_safetensors(whole.substr(0, size)); }, "cut off")) << size;
  }
}

TEST(Safetensors, NamesWhatIsWrong) {
  const std::string first = entry("a", "F32", "2", "0,8");
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"},
      {"\n<!DOCTYPE html><html>", "web page"},
      {R"({"hidden_size": 768})", "JSON"},
      {bytes_of(sample("zipped.pt")), "PyTorch pickle"},
      {bytes_of(sample("legacy.pt")), "PyTorch pickle"},
      {bytes_of(sample("f4.npy")), ".npy"},
      {file_of("{\"a\":"), "damaged"},
      {file_of("{\"a\":1e999}"), "damaged"},
      {file_of("{\"a\":" + std::string(20000, '[') + std::string(20000, ']') + "}"), "no dtype"},
      {file_of(R"({"__metadata__":{"k":1}})"), "'k' is not a string"},
      {file_with(entry("a", "F8_E4M3", "1", "0,1"), 1), "no dtype for 'F8_E4M3'"},
      {file_with(entry("a", "F32", "3", "0,8"), 8), "takes 12 bytes"},
      {file_with(entry("a", "F32", "-2", "8,0"), 8), "not a size"},
      {file_with(entry("a", "U8", "1000000000000", "0,1000000000000"), 8), "cut off"},
      {file_with(entry("a", "U8", "4294967296,4294967296", "0,0"), 0), "array 'a'"},
      {file_with(first + ',' + entry("b", "F32", "2", "4,12"), 12), "starts at byte 4"},
      {file_with(first + ',' + entry("a", "F32", "2", "8,16"), 16), "starts at byte 8"},
      {file_with(first, 9), "belong to no array"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(throws([&] { parse_safetensors(one.first); }, one.second));
    EXPECT_THROW(parse_safetensors(one.first), FileError);
  }
}

}  // namespace
}  // namespace tenon::testing
