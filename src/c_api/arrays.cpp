#include "c_api/arrays.hpp"

#include <dlpack/dlpack.h>

using namespace tenon;
using namespace tenon::c_api;

namespace {

constexpr DTypeCodes dtype_codes[] = {
    {DType::f32, TENON_F32, kDLFloat},     {DType::f64, TENON_F64, kDLFloat},
    {DType::bf16, TENON_BF16, kDLBfloat},  {DType::f16, TENON_F16, kDLFloat},
    {DType::i8, TENON_I8, kDLInt},         {DType::u8, TENON_U8, kDLUInt},
    {DType::i32, TENON_I32, kDLInt},       {DType::i64, TENON_I64, kDLInt},
    {DType::boolean, TENON_BOOL, kDLBool}, {DType::i16, TENON_I16, kDLInt},
    {DType::u16, TENON_U16, kDLUInt},      {DType::u32, TENON_U32, kDLUInt},
    {DType::u64, TENON_U64, kDLUInt},
};

size_t bytes_of(const NDArray& array) { return array.size() * size_of(array.dtype()); }

void require_contiguous(const NDArray& array) {
  array.strided_data();  // Makes the storage row-major; only a view can then be otherwise.
  if (array.is_contiguous()) return;
  throw InvalidArgument("the view " + to_string(array.shape()) +
                        " is not contiguous; tenon_array_copy gives an array that is");
}

/// Gives the memory back when the last array over it goes.
struct Lender {
  ~Lender() {
    if (release != nullptr) release(context);
  }

  void (*release)(void* context) = nullptr;
  void* context = nullptr;
};

}  // namespace

DType c_api::dtype_from(tenon_dtype dtype) {
  for (const DTypeCodes& codes : dtype_codes) {
    if (codes.c == dtype) return codes.dtype;
  }
  throw InvalidArgument(std::to_string(dtype) + " is not a dtype");
}

void c_api::give(NDArray array, tenon_array** result) {
  tenon_array*& handle = *not_null(result, "result");
  handle = new tenon_array{std::move(array)};
}

Arrays c_api::arrays_in(tenon_array* const* entries, size_t count, const char* argument) {
  Arrays arrays;
  for (const tenon_array* entry : span_of(entries, count, argument)) {
    if (entry == nullptr)
      throw InvalidArgument(std::string("an entry of ") + argument + " is NULL");
    arrays.push_back(entry->value);
  }
  return arrays;
}

std::span<const DTypeCodes> c_api::all_dtype_codes() { return dtype_codes; }

const DTypeCodes& c_api::codes_of(DType dtype) {
  return *std::ranges::find(dtype_codes, dtype, &DTypeCodes::dtype);
}

Dims c_api::dims_from(const int64_t* values, size_t count, const char* argument) {
  if (count <= max_rank) return Dims::of(span_of(values, count, argument));
  throw InvalidArgument("'" + std::string(argument) + "' has " + std::to_string(count) +
                        " entries, but may have at most " + std::to_string(max_rank));
}

bool c_api::is_read_only(uint32_t flags) {
  if (flags == 0 || flags == TENON_READ_ONLY) return flags != 0;
  throw InvalidArgument("'flags' must be 0 or TENON_READ_ONLY, but is " + std::to_string(flags));
}

void c_api::give_borrowed(const Loan& loan, tenon_array** result) {
  const auto lender = std::make_shared<Lender>();
  const Dims strides = dims_from(loan.strides, loan.strides ? loan.shape.size() : 0, "strides");
  give(borrow(loan.data, loan.shape, loan.dtype, {strides, lender, loan.read_only}), result);
  lender->release = loan.release;
  lender->context = loan.context;
}

OutputList::OutputList(tenon_array** entries, size_t count)
    : entries_(span_of(entries, count, "outputs")) {
  for (const tenon_array* entry : entries_) {
    handles_.push_back(entry == nullptr ? std::make_unique<tenon_array>() : nullptr);
  }
}

NDArray OutputList::given(size_t index) const {
  return entries_[index] != nullptr ? entries_[index]->value : NDArray();
}

void OutputList::deliver(size_t index, const NDArray& result) noexcept {
  if (!handles_[index] || !result.defined()) return;
  handles_[index]->value = result;
  entries_[index] = handles_[index].release();
}

tenon_status tenon_array_zeros(tenon_dtype dtype, const int64_t* shape, size_t rank,
                               tenon_array** result) {
  return guard(__func__,
               [&] { give(zeros(dims_from(shape, rank, "shape"), dtype_from(dtype)), result); });
}

tenon_status tenon_array_from_data(tenon_dtype dtype, const int64_t* shape, size_t rank,
                                   const void* data, size_t bytes, tenon_array** result) {
  return guard(__func__, [&] {
    give(from_bytes(data, bytes, dims_from(shape, rank, "shape"), dtype_from(dtype)), result);
  });
}

tenon_status tenon_array_borrow(tenon_dtype dtype, const int64_t* shape, const int64_t* strides,
                                size_t rank, void* data, uint32_t flags,
                                void (*release)(void* context), void* context,
                                tenon_array** result) {
  return guard(__func__, [&] {
    give_borrowed({data, dims_from(shape, rank, "shape"), dtype_from(dtype), strides,
                   is_read_only(flags), release, context},
                  result);
  });
}

tenon_status tenon_array_share(const tenon_array* array, tenon_array** result) {
  return guard(__func__, [&] { give(array_in(array), result); });
}

tenon_status tenon_array_copy(const tenon_array* array, tenon_dtype dtype, tenon_array** result) {
  return guard(__func__, [&] {
    NDArray copy = empty(array_in(array).shape(), dtype_from(dtype));
    copy.copy_from(array->value);
    give(copy, result);
  });
}

void tenon_array_free(tenon_array* array) { delete array; }

tenon_status tenon_array_dtype(const tenon_array* array, tenon_dtype* dtype) {
  return guard(__func__, [&] { *not_null(dtype, "dtype") = codes_of(array_in(array).dtype()).c; });
}

tenon_status tenon_array_shape(const tenon_array* array, const int64_t** shape, size_t* rank) {
  return guard(__func__, [&] {
    not_null(rank, "rank");
    *not_null(shape, "shape") = array_in(array).shape().data();
    *rank = array->value.rank();
  });
}

tenon_status tenon_array_bytes(const tenon_array* array, size_t* bytes) {
  return guard(__func__, [&] { *not_null(bytes, "bytes") = bytes_of(array_in(array)); });
}

tenon_status tenon_array_read(const tenon_array* array, void* destination, size_t bytes) {
  return guard(__func__, [&] {
    const NDArray& value = array_in(array);
    if (bytes != bytes_of(value)) {
      throw InvalidArgument("the array " + std::string(to_string(value.dtype())) +
                            to_string(value.shape()) + " takes " + std::to_string(bytes_of(value)) +
                            " bytes, but " + std::to_string(bytes) + " were given");
    }
    if (bytes == 0) return;
    const auto address = reinterpret_cast<uintptr_t>(not_null(destination, "destination"));
    // Byte buffers of other languages need not be aligned.
    if (address % size_of(value.dtype()) == 0)
      value.read(destination, value.dtype());
    else
      std::memcpy(destination, value.copy().strided_data().data, bytes);
  });
}

tenon_status tenon_array_write(tenon_array* array, const void* source, size_t bytes) {
  return guard(__func__, [&] {
    NDArray value = array_in(array);
    value.copy_from(from_bytes(source, bytes, value.shape(), value.dtype()));
  });
}

tenon_status tenon_array_data(const tenon_array* array, const void** data) {
  return guard(__func__, [&] {
    not_null(data, "data");
    require_contiguous(array_in(array));
    *data = array->value.strided_data().data;
  });
}

tenon_status tenon_array_mutable_data(tenon_array* array, void** data) {
  return guard(__func__, [&] {
    not_null(data, "data");
    require_contiguous(array_in(array));
    *data = array->value.mutable_strided_data().data;
  });
}

tenon_status tenon_array_freeze(tenon_array* array) {
  return guard(__func__, [&] { not_null(array, "array")->value.freeze(); });
}
