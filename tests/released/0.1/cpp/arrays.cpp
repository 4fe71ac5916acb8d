#include <algorithm>
#include <iterator>
#include <sstream>

#include "harness.hpp"

using namespace tenon;

PART(dims) {
  Dims dims = {2, 3};
  dims.push_back(5);
  dims.insert(0, 7);
  dims.erase(1);
  dims[1] = 4;
  dims.back() = 6;
  CHECK(dims == Shape({7, 4, 6}) && dims.size() == 3 && !dims.empty() && dims.product() == 168);
  CHECK(dims.slice(1) == Dims({4, 6}) && dims.slice(0, 1).joined({1}) == Dims({7, 1}));
  CHECK(Dims::of(std::vector<int>{1, 1}) == Dims::filled(2, 1) && *dims.data() == 7);
  CHECK(Dims(std::vector<int64_t>{3}) == Dims{3} && max_rank >= 8);
  const Dims::iterator first = dims.begin();
  std::sort(first, dims.end());
  const Dims::const_iterator last = std::as_const(dims).end();
  const Dims::value_type largest = last[-1];
  std::ostringstream stream;
  stream << dims;
  CHECK(largest == 7 && stream.str() == "[4, 6, 7]" && to_string(dims) == stream.str());
}

PART(dtypes) {
  static_assert(dtype_of<float>() == DType::f32 && dtype_of<double>() == DType::f64);
  static_assert(dtype_of<BFloat16>() == DType::bf16 && dtype_of<Float16>() == DType::f16);
  static_assert(dtype_of<int8_t>() == DType::i8 && dtype_of<uint8_t>() == DType::u8);
  static_assert(dtype_of<int>() == DType::i32 && dtype_of<long long>() == DType::i64);
  static_assert(dtype_of<bool>() == DType::boolean && size_of(DType::f16) == 2);
  static_assert(is_floating(DType::bf16) && !is_floating(DType::i8));
  int number = 0;
  for (const char* name : {"f32", "f64", "bf16", "f16", "i8", "u8", "i32", "i64", "bool"}) {
    CHECK(parse_dtype(name) == DType(number) && to_string(DType(number)) == name);
    ++number;
  }
  CHECK(BFloat16(1.5F).bits == 0x3FC0 && float(Float16(1.5F)) == 1.5F);
  CHECK(Float16(1.5F).bits == 0x3E00 && float(BFloat16(1.5F)) == 1.5F);
}

template <class Kind>
void check_error() {
  static_assert(std::is_base_of_v<Error, Kind> && std::is_base_of_v<std::runtime_error, Kind>);
  THROWS(Error, throw Kind(std::string("why")));
}

PART(errors) {
  check_error<Error>();
  check_error<InvalidArgument>();
  check_error<FileError>();
  check_error<Unsupported>();
  check_error<OutOfMemory>();
  check_error<CheckFailure>();
  THROWS(InvalidArgument, ones({2}) + ones({3}));
  THROWS(InvalidArgument, ones({2}) + ones({2}, DType::f64));
  THROWS(FileError, load_npy(stored("missing.npy")));
}

enum Unscoped { one = 1 };
struct Number {
  operator double() const { return 1; }
};

/// A number of any type serves where a double is declared.
template <class T>
void check_scalar(T value) {
  CHECK(holds(full({2}, value), {1, 1}) && full({2}, value).dtype() == DType::f32);
  CHECK(holds(full({2}, value, DType::i64), {1, 1}));
  NDArray x = zeros({1});
  x.fill(value);
  CHECK(holds(x, {1}) && holds(arange(0, value), {0}) && holds(arange(value, 3, value), {1, 2}));
  CHECK(holds(arange(value, 2, value, DType::i64), {1}));
  if constexpr (!std::is_class_v<T>) {
    CHECK(holds(x + value, {2}) && holds(value - x, {0}) && holds(maximum(x, value), {1}));
    CHECK(holds(x *= value, {1}) && holds(where(greater(x, value), x, value), {1}));
  }
}

PART(scalars) {
  check_scalar(1);
  check_scalar(1U);
  check_scalar(1L);
  check_scalar(1LL);
  check_scalar(size_t{1});
  check_scalar(short{1});
  check_scalar(uint8_t{1});
  check_scalar(true);
  check_scalar(1.0F);
  check_scalar(1.0);
  check_scalar(1.0L);
  check_scalar(one);
  check_scalar(Number());
  CHECK(holds(full({2}, {3}), {3, 3}) && holds(full({1}, {}), {0}) && holds(full({}, 0), {0}));
  CHECK(holds(add(ones({1}), {2}), {3}) && holds(add({ones({1})}, {2.5}, {}), {3.5}));
  CHECK(holds(add(1, 2), {3}));
}

PART(creation) {
  CHECK(empty({2, 3}).shape() == Shape({2, 3}) && empty({1}, DType::u8).dtype() == DType::u8);
  CHECK(holds(zeros({2}, DType::i32), {0, 0}) && holds(ones({}), {1}));
  CHECK(holds(arange(1, 2, 0.5, DType::f64), {1, 1.5}));
  CHECK(holds(from_vector<bool>({true, false}, {2, 1}), {1, 0}));
  float values[] = {1, 2, 3, 4};
  CHECK(holds(from_bytes(values, sizeof values, {4}, DType::f32), {1, 2, 3, 4}));
  const auto owner = std::make_shared<int>();
  const NDArray even = borrow(values, {2}, {.strides = {2}, .owner = owner, .read_only = true});
  CHECK(holds(even, {1, 3}) && !even.is_writable() && owner.use_count() > 1);
  borrow(static_cast<void*>(values), {1}, DType::f32).fill(9);
  CHECK(holds(even, {9, 3}) && !borrow(std::as_const(values), {4}).is_writable());
}

PART(random) {
  Generator generator(7, 2);
  CHECK(generator.seed() == 7 && generator.draws() == 2 && Generator().seed() == 0);
  AS_RELEASED(from_vector<int64_t>({static_cast<int64_t>(generator.draw() >> 12)}));
  AS_RELEASED(randn({3}, generator));
  AS_RELEASED(randn({3}, 1, DType::f64));
  AS_RELEASED(tenon::rand({3}, generator, DType::f64));
  AS_RELEASED(tenon::rand({3}, 1));
  AS_RELEASED(randint({3}, -5, 50, generator));
  AS_RELEASED(randint({3}, 0, 50, 1, DType::u8));
  AS_RELEASED(randperm(5, generator));
  AS_RELEASED(randperm(5, 1));
  CHECK(generator.draws() == 7);
}

PART(ndarray) {
  NDArray x;
  CHECK(!x.defined());
  x = reshape(arange(0, 4), {2, 2});
  NDArray other = {};
  other = x;
  (other = std::move(other.set_requires_grad(false))) = x;
  Arrays list(2);
  list[0] = list.back() = x;
  std::swap(list[0], other);
  CHECK(other.shares_storage(x) && !x.copy().shares_storage(x) && x.is_writable());
  CHECK(x.rank() == 2 && x.size() == 4 && x.size(-1) == 2 && x.dtype() == DType::f32);
  CHECK(x.astype(DType::i32).to_vector<int>() == std::vector<int>({0, 1, 2, 3}));
  CHECK(greater(x, 1).to_vector<bool>()[2] && sum(x).item<int64_t>() == 6);

  x.mutable_data<float>()[0] = 5;
  static_cast<float*>(x.mutable_strided_data().data)[1] = 6;
  x.freeze();
  float out[4];
  x.read(out, DType::f32);
  CHECK(out[0] == 5 && x.data<float>()[1] == 6);
  CHECK(transpose(x).strided_data().strides == Dims({1, 2}) && !transpose(x).is_contiguous());
  CHECK(transpose(x).contiguous().is_contiguous());
  slice(x, 0, 0, 1).copy_from(ones({2}));
  select(x, 0, 1).fill(2);
  CHECK(holds(x, {1, 1, 2, 2}));
  ((((x += x) -= 1) *= 4) /= 2);
  CHECK(holds(-x, {-2, -2, -6, -6}) && holds(other, {2, 2, 6, 6}));
  std::ostringstream stream;
  stream << x;
  CHECK(!stream.str().empty() && stream.str() == to_string(x));
}

PART(layouts) {
  const NDArray x = wave({1, 3, 2, 2});
  const Layout last = Layout::channels_last(x.shape());
  CHECK(last == Layout::ordered(x.shape(), {0, 2, 3, 1}) && !last.is_blocked());
  CHECK(to_string(last, x.shape()) == "channels-last" &&
        x.layout() == Layout::row_major(x.shape()));
  for (const Layout& layout :
       {last, Layout::blocked(x.shape(), 8), Layout::blocked(x.shape(), 2, 1)}) {
    CHECK(x.to_layout(layout).has_layout(layout) && near(x.to_layout(layout), x, 0));
  }
}

PART(outputs) {
  const NDArray x = from_vector<float>({-1, 2});
  const NDArray y = ones({2});
  relu(x, {y, Request::add});
  CHECK(holds(y, {1, 3}));
  relu(x, {y, Request::skip});
  CHECK(holds(y, {1, 3}));
  CHECK(relu(x, y).shares_storage(y) && holds(y, {0, 2}) && holds(relu(x, {}), {0, 2}));
  Output output;
  CHECK(!output.array.defined() && output.request == Request::write);
  relu(x, Request::in_place);
  CHECK(holds(x, {0, 2}));
}

PART(named_arrays) {
  NamedArrays w = {{"b", ones({1})}, {"a", zeros({1})}};
  w["new"] = full({1}, 2);
  w[std::string("b")] = full({1}, 3);
  w.at(std::string_view("a")) = full({1}, 4);
  CHECK(w.names() == std::vector<std::string>({"b", "a", "new"}) && w.size() == 3 && !w.empty());
  CHECK(holds(concat(w.arrays()), {3, 4, 2}) && w.contains("a") && w.find("z") == w.end());

  static_assert(std::random_access_iterator<NamedArrays::const_iterator>);
  static_assert(std::is_same_v<NamedArrays::value_type, std::pair<std::string, NDArray>>);
  const NamedArrays::const_iterator first = w.begin();
  CHECK(first[2].first == "new" && (first + 1)->first == "a" && w.end() - first == 3);
  CHECK(first < w.find("a") && std::prev(w.end())->first == "new");
  const std::vector<NamedArrays::value_type> entries(w.begin(), w.end());
  for (const auto& [name, array] : entries) CHECK(array.shares_storage(std::as_const(w)[name]));

  NamedArrays copy = w;
  CHECK(!copy["missing"].defined() && copy.size() == 4 && w.size() == 3);
  THROWS(Error, std::as_const(w).at("missing"));
  const NamedArrays moved = std::move(copy), none = {};
  copy = none;
  CHECK(moved.size() == 4 && copy.empty() && none.begin() == none.end());
}
