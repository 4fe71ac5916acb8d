#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "tenon/error.hpp"
#include "tenon/tenon.h"

// What every function of the C interface does at its edge.

namespace tenon::c_api {

/// Keeps the message of the exception that is being handled, and gives its status.
tenon_status record_failure(const char* function) noexcept;

/// Runs the body of the C function of this name, so that no exception leaves it.
template <class Body>
tenon_status guard(const char* function, const Body& body) noexcept {
  try {
    body();
    return TENON_OK;
  } catch (...) {
    return record_failure(function);
  }
}

[[noreturn]] void refuse_null(const char* argument);

template <class T>
T* not_null(T* pointer, const char* argument) {
  if (pointer == nullptr) refuse_null(argument);
  return pointer;
}

/// A C array, whose pointer may be null if it is empty.
template <class T>
std::span<T> span_of(T* pointer, size_t count, const char* argument) {
  return {count == 0 ? pointer : not_null(pointer, argument), count};
}

/// Hands out a copy of `value` for tenon_string_free.
void give_text(const std::string& value, char** text);

/// Fills the caller's struct, which may come from an older header or a newer one. Fields that
/// this version lacks become zero.
template <class Struct>
void fill_struct(Struct* target, Struct values, const char* argument) {
  const size_t size = values.struct_size = not_null(target, argument)->struct_size;
  constexpr size_t implausible = 4096;
  if (size <= sizeof(size) || size > implausible) {
    throw InvalidArgument(std::string(argument) + "->struct_size is " + std::to_string(size) +
                          "; set it to the size of the struct");
  }
  std::memset(target, 0, size);
  std::memcpy(target, &values, std::min(size, sizeof(values)));
}

}  // namespace tenon::c_api
