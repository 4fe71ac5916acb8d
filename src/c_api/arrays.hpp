#pragma once

#include "c_api/boundary.hpp"
#include "tenon/creation.hpp"

struct tenon_array {
  tenon::NDArray value;
};

namespace tenon::c_api {

/// How C and DLPack spell a dtype.
struct DTypeCodes {
  DType dtype;
  tenon_dtype c;
  uint8_t dlpack;
};

std::span<const DTypeCodes> all_dtype_codes();
const DTypeCodes& codes_of(DType dtype);

DType dtype_from(tenon_dtype dtype);
Dims dims_from(const int64_t* values, size_t count, const char* argument);

/// Whether `flags` is TENON_READ_ONLY. Throws if it has another bit.
bool is_read_only(uint32_t flags);

inline const NDArray& array_in(const tenon_array* array) { return not_null(array, "array")->value; }

/// Throws if an entry is null.
Arrays arrays_in(tenon_array* const* entries, size_t count, const char* argument);

/// Hands out a new handle.
void give(NDArray array, tenon_array** result);

/// Memory of the caller's, and how it goes back.
struct Loan {
  void* data = nullptr;
  Shape shape;
  DType dtype = DType::f32;
  const int64_t* strides = nullptr;  ///< Null for row-major.
  bool read_only = false;
  void (*release)(void* context) = nullptr;
  void* context = nullptr;
};

/// Hands out an array over the loan, which is never released if this throws.
void give_borrowed(const Loan& loan, tenon_array** result);

/// The caller's list of outputs, in which a null entry is to receive a new handle.
///
/// Those handles are made first, so that nothing can fail once an array has been written.
class OutputList {
 public:
  OutputList(tenon_array** entries, size_t count);

  size_t size() const { return entries_.size(); }
  /// Undefined for a null entry.
  NDArray given(size_t index) const;
  /// Has no effect on an entry that was given, or with an undefined result.
  void deliver(size_t index, const NDArray& result) noexcept;

 private:
  std::span<tenon_array*> entries_;
  std::vector<std::unique_ptr<tenon_array>> handles_;
};

}  // namespace tenon::c_api
