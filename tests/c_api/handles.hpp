#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tenon/tenon.h"

namespace tenon::testing {

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;

/// Frees what a C function has put into `handle`.
template <class T, void (*free_handle)(T*)>
struct Owned {
  Owned() = default;
  Owned(Owned&& other) noexcept { std::swap(handle, other.handle); }
  ~Owned() { free_handle(handle); }
  operator T*() const { return handle; }

  T* handle = nullptr;
};

using Array = Owned<tenon_array, tenon_array_free>;
using Options = Owned<tenon_options, tenon_options_free>;
using Text = Owned<char, tenon_string_free>;

/// Throws the last error unless the call succeeded.
inline void ok(tenon_status status) {
  if (status != TENON_OK) throw std::runtime_error(tenon_last_error());
}

inline ::testing::AssertionResult fails(tenon_status status, const std::string& words,
                                        tenon_status wanted = TENON_INVALID_ARGUMENT) {
  const std::string message = tenon_last_error();
  if (status == wanted && message.find(words) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << status << ", last error: " << message;
}

inline Options no_options() {
  Options options;
  ok(tenon_options_create(&options.handle));
  return options;
}

inline Array floats(const Floats& values, const Sizes& shape) {
  Array array;
  ok(tenon_array_from_data(TENON_F32, shape.data(), shape.size(), values.data(),
                           values.size() * sizeof(float), &array.handle));
  return array;
}

inline Floats values_in(const tenon_array* array) {
  size_t bytes = 0;
  ok(tenon_array_bytes(array, &bytes));
  Floats values(bytes / sizeof(float));
  ok(tenon_array_read(array, values.data(), bytes));
  return values;
}

inline Sizes shape_in(const tenon_array* array) {
  const int64_t* shape = nullptr;
  size_t rank = 0;
  ok(tenon_array_shape(array, &shape, &rank));
  return {shape, shape + rank};
}

/// The first output of an operator, as a new array.
inline Array result_of(const char* name, const std::vector<tenon_array*>& inputs,
                       const tenon_options* attributes = nullptr) {
  Array result;
  ok(tenon_call(name, inputs.data(), inputs.size(), attributes, &result.handle, nullptr, 1));
  return result;
}

}  // namespace tenon::testing
