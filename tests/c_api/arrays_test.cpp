#include <dlpack/dlpack.h>

#include <cstring>
#include <thread>

#include "c_api/handles.hpp"

namespace tenon::testing {
namespace {

const int64_t two_by_three[] = {2, 3};

void count_release(void* context) { ++*static_cast<int*>(context); }

Array transposed(tenon_array* array) {
  const Options order = no_options();
  ok(tenon_options_set_ints(order, "order", Sizes{1, 0}.data(), 2));
  return result_of("transpose", {array}, order);
}

TEST(CArrays, EveryDtypeGoesThroughDlpackAndBack) {
  const struct {
    tenon_dtype dtype;
    int code;
    int bits;
  } rows[] = {{TENON_F32, kDLFloat, 32}, {TENON_F64, kDLFloat, 64}, {TENON_BF16, kDLBfloat, 16},
              {TENON_F16, kDLFloat, 16}, {TENON_I8, kDLInt, 8},     {TENON_U8, kDLUInt, 8},
              {TENON_I32, kDLInt, 32},   {TENON_I64, kDLInt, 64},   {TENON_BOOL, kDLBool, 8}};
  const Floats values = {1, 0, 0, 1, 1, 0};
  for (const auto& row : rows) {
    Array cast, imported, back;
    ok(tenon_array_copy(floats(values, {2, 3}), row.dtype, &cast.handle));
    DLManagedTensorVersioned* tensor = nullptr;
    ok(tenon_array_to_dlpack(cast, 0, &tensor));
    EXPECT_EQ(tensor->dl_tensor.dtype.code, row.code);
    EXPECT_EQ(tensor->dl_tensor.dtype.bits, row.bits);
    ok(tenon_array_from_dlpack(tensor, &imported.handle));
    tenon_dtype dtype = 0;
    ok(tenon_array_dtype(imported, &dtype));
    EXPECT_EQ(dtype, row.dtype);
    ok(tenon_array_copy(imported, TENON_F32, &back.handle));
    EXPECT_EQ(values_in(back), values);
  }
}

TEST(CArrays, ScalarsAndEmptyArraysNeedNoPointers) {
  Array scalar, empty;
  ok(tenon_array_zeros(TENON_F32, nullptr, 0, &scalar.handle));
  EXPECT_EQ(values_in(scalar), Floats{0});
  ok(tenon_array_from_data(TENON_F32, Sizes{0, 3}.data(), 2, nullptr, 0, &empty.handle));
  EXPECT_EQ(tenon_array_read(empty, nullptr, 0), TENON_OK);
  EXPECT_EQ(shape_in(empty), (Sizes{0, 3}));
}

TEST(CArrays, HandlesAndViewsShareElementsAndCopiesDoNot) {
  const Array x = floats({1, 2, 3, 4, 5, 6}, {2, 3});
  Array shared, copy;
  ok(tenon_array_share(x, &shared.handle));
  ok(tenon_array_copy(x, TENON_F32, &copy.handle));
  const Array view = transposed(x);
  ok(tenon_array_write(view, Floats{10, 40, 20, 50, 30, 60}.data(), 24));
  void* data = nullptr;
  ok(tenon_array_mutable_data(x, &data));
  static_cast<float*>(data)[0] = -1;
  EXPECT_EQ(values_in(shared), (Floats{-1, 20, 30, 40, 50, 60}));
  EXPECT_EQ(values_in(copy), (Floats{1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(fails(tenon_array_mutable_data(view, &data), "not contiguous"));

  alignas(float) char unaligned[25] = {};
  ok(tenon_array_read(view, unaligned + 1, 24));
  Floats read(6);
  std::memcpy(read.data(), unaligned + 1, 24);
  EXPECT_EQ(read, (Floats{-1, 40, 20, 50, 30, 60}));
}

TEST(CArrays, BorrowedMemoryIsReleasedOnceAfterItsLastView) {
  float memory[] = {1, 2, 3, 4, 5, 6};
  int releases = 0;
  tenon_array* borrowed = nullptr;
  EXPECT_TRUE(fails(tenon_array_borrow(TENON_F32, two_by_three, Sizes{-1, 2}.data(), 2, memory, 0,
                                       count_release, &releases, &borrowed),
                    "negative"));
  EXPECT_TRUE(fails(tenon_array_borrow(TENON_F32, two_by_three, nullptr, 2, memory, 0,
                                       count_release, &releases, nullptr),
                    "'result' is null"));
  ok(tenon_array_borrow(TENON_F32, two_by_three, Sizes{1, 2}.data(), 2, memory, TENON_READ_ONLY,
                        count_release, &releases, &borrowed));
  memory[2] = 30;
  EXPECT_EQ(values_in(borrowed), (Floats{1, 30, 5, 2, 4, 6}));
  EXPECT_TRUE(fails(tenon_array_write(borrowed, memory, sizeof memory), "read-only"));
  {
    const Array view = transposed(borrowed);
    tenon_array_free(borrowed);
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
}

TEST(CArrays, ExportedTensorKeepsStridesAndOutlivesTheHandle) {
  DLManagedTensor* tensor = nullptr;
  ok(tenon_array_to_legacy_dlpack(transposed(floats({1, 2, 3, 4, 5, 6}, {2, 3})), &tensor));
  const DLTensor& seen = tensor->dl_tensor;
  EXPECT_EQ(Sizes(seen.shape, seen.shape + seen.ndim), (Sizes{3, 2}));
  EXPECT_EQ(Sizes(seen.strides, seen.strides + seen.ndim), (Sizes{1, 3}));
  static_cast<float*>(seen.data)[1] = 20;
  Array back;
  ok(tenon_array_from_legacy_dlpack(tensor, &back.handle));
  EXPECT_EQ(values_in(back), (Floats{1, 4, 20, 5, 3, 6}));
}

TEST(CArrays, ForeignTensorIsOwnedOnlyOnSuccess) {
  float memory[] = {0, 1, 2};
  int64_t size = 2;
  int deletions = 0;
  DLManagedTensorVersioned good = {
      {1, 0},
      &deletions,
      [](DLManagedTensorVersioned* self) { count_release(self->manager_ctx); },
      DLPACK_FLAG_BITMASK_READ_ONLY,
      {memory, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, sizeof(float)}};
  std::vector<DLManagedTensorVersioned> bad(4, good);
  bad[0].version.major = 2;
  bad[1].dl_tensor.device.device_type = kDLCUDA;
  bad[2].dl_tensor.dtype.code = kDLComplex;
  bad[3].dl_tensor.dtype.lanes = 4;
  {
    Array array;
    for (DLManagedTensorVersioned& tensor : bad) {
      EXPECT_EQ(tenon_array_from_dlpack(&tensor, &array.handle), TENON_UNSUPPORTED);
    }
    ok(tenon_array_from_dlpack(&good, &array.handle));
    EXPECT_EQ(values_in(array), (Floats{1, 2}));

    DLManagedTensorVersioned* again = nullptr;
    ok(tenon_array_to_dlpack(array, 0, &again));
    EXPECT_EQ(again->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    again->deleter(again);
    DLManagedTensor* legacy = nullptr;
    EXPECT_TRUE(fails(tenon_array_to_legacy_dlpack(array, &legacy), "read-only"));
    EXPECT_EQ(deletions, 0);
  }
  EXPECT_EQ(deletions, 1);
}

TEST(CArrays, BadInputNamesTheCauseAndGivesNoHandle) {
  const Array x = floats({1, 2}, {2});
  float memory[6] = {};
  tenon_array* result = nullptr;
  EXPECT_TRUE(fails(tenon_array_zeros(99, two_by_three, 2, &result), "99 is not a dtype"));
  EXPECT_TRUE(fails(tenon_array_zeros(TENON_F32, Sizes{-1}.data(), 1, &result), "-1"));
  EXPECT_TRUE(fails(tenon_array_zeros(TENON_F32, Sizes(9, 1).data(), 9, &result), "at most 8"));
  EXPECT_TRUE(fails(tenon_array_from_data(TENON_F32, two_by_three, 2, memory, 20, &result), "24"));
  EXPECT_TRUE(fails(tenon_array_read(x, memory, 12), "takes 8 bytes"));
  EXPECT_TRUE(fails(tenon_array_write(x, memory, 4), "8 bytes"));
  EXPECT_TRUE(fails(
      tenon_array_borrow(TENON_F32, two_by_three, nullptr, 2, memory, 2, nullptr, nullptr, &result),
      "flags"));
  EXPECT_EQ(tenon_array_zeros(TENON_U8, Sizes{int64_t{1} << 56}.data(), 1, &result),
            TENON_OUT_OF_MEMORY);
  EXPECT_EQ(result, nullptr);
}

TEST(CErrors, NullArgumentsAreRefused) {
  const Array x = floats({1, 2}, {2});
  const Options options = no_options();
  tenon_array* array = nullptr;
  tenon_scope* scope = nullptr;
  DLManagedTensorVersioned* tensor = nullptr;
  DLManagedTensor* legacy = nullptr;
  const int64_t* shape = nullptr;
  const void* data = nullptr;
  void* mutable_data = nullptr;
  char* text = nullptr;
  size_t size = 0;
  tenon_dtype dtype = 0;
  const tenon_status statuses[] = {
      tenon_array_zeros(TENON_F32, nullptr, 1, &array),
      tenon_array_zeros(TENON_F32, two_by_three, 2, nullptr),
      tenon_array_from_data(TENON_F32, two_by_three, 2, nullptr, 24, &array),
      tenon_array_borrow(TENON_F32, two_by_three, nullptr, 2, nullptr, 0, nullptr, nullptr, &array),
      tenon_array_share(nullptr, &array),
      tenon_array_share(x, nullptr),
      tenon_array_copy(nullptr, TENON_F32, &array),
      tenon_array_copy(x, TENON_F32, nullptr),
      tenon_array_dtype(nullptr, &dtype),
      tenon_array_dtype(x, nullptr),
      tenon_array_shape(nullptr, &shape, &size),
      tenon_array_shape(x, nullptr, &size),
      tenon_array_shape(x, &shape, nullptr),
      tenon_array_bytes(nullptr, &size),
      tenon_array_bytes(x, nullptr),
      tenon_array_read(nullptr, &size, 8),
      tenon_array_read(x, nullptr, 8),
      tenon_array_write(nullptr, &size, 8),
      tenon_array_write(x, nullptr, 8),
      tenon_array_data(nullptr, &data),
      tenon_array_data(x, nullptr),
      tenon_array_mutable_data(nullptr, &mutable_data),
      tenon_array_mutable_data(x, nullptr),
      tenon_array_freeze(nullptr),
      tenon_array_from_dlpack(nullptr, &array),
      tenon_array_from_legacy_dlpack(nullptr, &array),
      tenon_array_to_dlpack(nullptr, 0, &tensor),
      tenon_array_to_dlpack(nullptr, TENON_READ_ONLY, &tensor),
      tenon_array_to_dlpack(x, 0, nullptr),
      tenon_array_to_legacy_dlpack(nullptr, &legacy),
      tenon_array_to_legacy_dlpack(x, nullptr),
      tenon_options_create(nullptr),
      tenon_options_set_bool(nullptr, "a", 1),
      tenon_options_set_int(options, nullptr, 1),
      tenon_options_set_real(nullptr, "a", 1),
      tenon_options_set_string(options, "a", nullptr),
      tenon_options_set_ints(options, "a", nullptr, 1),
      tenon_options_set_reals(options, "a", nullptr, 1),
      tenon_call(nullptr, &x.handle, 1, nullptr, &array, nullptr, 1),
      tenon_call("relu", nullptr, 1, nullptr, &array, nullptr, 1),
      tenon_call("relu", &array, 1, nullptr, &array, nullptr, 1),
      tenon_call("relu", &x.handle, 1, nullptr, nullptr, nullptr, 1),
      tenon_operator_names(nullptr),
      tenon_operator_signature(nullptr, &text),
      tenon_operator_signature("relu", nullptr),
      tenon_configure(nullptr),
      tenon_scope_begin(nullptr, &scope),
      tenon_scope_begin(options, nullptr),
      tenon_scope_end(nullptr),
      tenon_num_threads(nullptr),
      tenon_get_stats(nullptr),
      tenon_last_call(nullptr),
      tenon_system_info(nullptr),
  };
  for (size_t i = 0; i < std::size(statuses); ++i) {
    EXPECT_EQ(statuses[i], TENON_INVALID_ARGUMENT) << "call " << i;
  }
  EXPECT_TRUE(!array && !scope && !tensor && !legacy && !shape && !text && size == 0);
}

TEST(CErrors, EachThreadHasItsOwnMessage) {
  tenon_array_freeze(nullptr);
  std::thread([] {
    EXPECT_STREQ(tenon_last_error(), "");
    tenon_options_create(nullptr);
  }).join();
  ok(tenon_clear_cache());
  EXPECT_STREQ(tenon_last_error(), "tenon_array_freeze: 'array' is null");
}

TEST(CErrors, LongMessageIsCutBetweenCharacters) {
  for (std::string name : {"", "a"}) {
    while (name.size() < 20000) name += "\xc3\xa9";
    const Options options = no_options();
    ok(tenon_options_set_int(options, name.c_str(), 1));
    EXPECT_TRUE(fails(tenon_configure(options), "\xc3\xa9..."));
  }
}

TEST(CArrays, TakeTheirMemoryFromTheHostsAllocator) {
  const auto allocate = [](size_t bytes, size_t alignment, void* lent) {
    *static_cast<size_t*>(lent) += bytes;
    return operator new(bytes, std::align_val_t{alignment});
  };
  const auto deallocate = [](void* data, size_t bytes, size_t alignment, void* lent) {
    *static_cast<size_t*>(lent) -= bytes;
    operator delete(data, std::align_val_t{alignment});
  };
  size_t lent = 0;
  EXPECT_TRUE(fails(tenon_set_allocator(allocate, nullptr, &lent), "'deallocate' is null"));
  ok(tenon_set_allocator(allocate, deallocate, &lent));
  {
    const Array array = floats({1, 2, 3}, {3});
    ok(tenon_set_allocator(nullptr, nullptr, nullptr));
    EXPECT_EQ(lent, 12);
  }
  EXPECT_EQ(lent, 0);
}

}  // namespace
}  // namespace tenon::testing
