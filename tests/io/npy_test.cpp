#include "io/samples.hpp"
#include "support/support.hpp"
#include "tenon/io.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::testing {
namespace {

NDArray counting(DType dtype) { return reshape(arange(0, 24, 1, dtype), {2, 3, 4}); }

std::string with_header(const std::string& header) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header;
}

std::string with_shape(const std::string& shape) {
  return with_header("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}");
}

const std::pair<std::string, DType> plain_files[] = {
    {"f2.npy", DType::f16}, {"f4.npy", DType::f32}, {"f8.npy", DType::f64}, {"i1.npy", DType::i8},
    {"u1.npy", DType::u8},  {"i4.npy", DType::i32}, {"i8.npy", DType::i64}, {"i2.npy", DType::i16},
    {"u2.npy", DType::u16}, {"u4.npy", DType::u32}, {"u8.npy", DType::u64}};

TEST(Npy, ReadsAndWritesWhatNumPyWrites) {
  const TemporaryFolder folder;
  for (const auto& [name, dtype] : plain_files) {
    EXPECT_TRUE(same(load_npy(sample(name)), counting(dtype))) << name;
    save_npy(folder / name, counting(dtype));
    EXPECT_EQ(folder.read(name), bytes_of(sample(name))) << name;
  }
  EXPECT_TRUE(same(load_npy(sample("scalar.npy")), full({}, 2.5)));
  EXPECT_TRUE(same(load_npy(sample("empty.npy")), zeros({0, 3})));
}

TEST(Npy, ReadsEveryVariant) {
  const std::pair<std::string, DType> variants[] = {{"fortran_big_endian.npy", DType::f64},
                                                    {"big_endian.npy", DType::i32},
                                                    {"version_2.npy", DType::f32},
                                                    {"version_3.npy", DType::f32}};
  for (const auto& [name, dtype] : variants) {
    const NDArray array = load_npy(sample(name));
    EXPECT_TRUE(same(array, counting(dtype))) << name;
    EXPECT_TRUE(array.is_contiguous() && array.is_writable()) << name;
  }
  EXPECT_TRUE(holds(load_npy(sample("bool.npy")).astype(DType::u8), {0, 1, 1, 1}));
  const std::string unaligned =
      with_header(R"({"shape":(1L,),"fortran_order":True,"descr":"=i4"} )");
  EXPECT_TRUE(holds(parse_npy(unaligned + std::string("\x07\0\0\0", 4)), {7}));
}

TEST(Npy, SavesAnyLayoutAndLeavesIt) {
  const TemporaryFolder folder;
  const std::string path = folder / "données d'été.npy";
  for (const Shape& shape : {Shape{2, 17, 3, 4}, Shape{5}, Shape{}, Shape{0, 2}}) {
    for (const Arrangement arrangement : arrangements) {
      const NDArray array = arranged(seeded(shape, 1), arrangement);
      const Layout layout = array.layout();
      save_npy(path, array);
      EXPECT_EQ(array.layout(), layout);
      EXPECT_TRUE(same(load_npy(path), array)) << name_of(arrangement) << shape;
    }
  }
  save_npy(path, broadcast_to(array_of({1, 2}), {2, 2}));
  EXPECT_TRUE(throws([&] { save_npy(path, zeros({1}, DType::bf16)); }, "bf16", "safetensors"));
  EXPECT_TRUE(holds(load_npy(path), {1, 2, 1, 2}));
}

TEST(Npy, SaysThatAFileIsCutOffWhereverItIs) {
  const std::string whole = bytes_of(sample("version_2.npy"));
  for (size_t size = 1; size < whole.size(); ++size) {
    ASSERT_TRUE(throws([&] { parse_npy(whole.substr(0, size)); }, "cut off")) << size;
  }
}

TEST(Npy, NamesWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is empty"},
      {bytes_of(sample("c8.npy")), "no dtype for 'c8'"},
      {bytes_of(sample("objects.npy")), "Python objects"},
      {bytes_of(sample("structured.npy")), "structured"},
      {bytes_of(sample("archive.npz")), ".npz"},
      {bytes_of(sample("every_dtype.safetensors")), "a safetensors file"},
      {std::string("\x93NUMPY\x04\x00", 8), "version 4"},
      {with_shape("(1000000000000,)"), "cut off"},
      {with_shape("(4294967296, 4294967296)"), "parse_npy"},
      {with_shape("(99999999999999999999,)"), "64-bit"},
      {with_shape("(-1,)"), "negative"},
      {with_shape("(1,1,1,1,1,1,1,1,1)"), "8"},
      {with_shape("(1 2)"), "damaged"},
      {with_header("{'descr': '<f4'}"), "lacks"},
      {with_header("{'descr': '<f4"), "damaged"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(throws([&] { parse_npy(one.first); }, one.second));
    EXPECT_THROW(parse_npy(one.first), FileError);
  }
  EXPECT_TRUE(throws([] { load_npy(sample("zipped.pt")); }, "zipped.pt", "PyTorch pickle"));
}

}  // namespace
}  // namespace tenon::testing
