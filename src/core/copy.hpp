#pragma once

#include "core/desc.hpp"

namespace tenon {

/// Casts `count` consecutive elements, or adds them to those at `to`.
using Cast = void (*)(const void* from, int64_t count, void* to);

/// One that is written without vectors; null if the dtypes are equal.
Cast plain_cast(DType from, DType to);

/// Carries runs of elements of one dtype into runs of another, whatever their steps.
class Converter {
 public:
  /// `cast` is null where the dtypes are equal and nothing `adds`.
  Converter(DType from, DType to, Cast cast, bool adds = false)
      : cast_(cast),
        adds_(adds),
        from_size_(static_cast<int64_t>(size_of(from))),
        to_size_(static_cast<int64_t>(size_of(to))) {}

  /// The steps are in elements.
  void operator()(const void* from, int64_t from_step, int64_t count, void* to,
                  int64_t to_step = 1) const {
    run(static_cast<const std::byte*>(from), from_step * from_size_, count,
        static_cast<std::byte*>(to), to_step * to_size_);
  }

  /// Between any layouts of one shape, on the available threads. Strides may be negative.
  void operator()(const Desc& from, const void* source, const Desc& to, void* destination) const;

 private:
  class Walk;

  /// The steps are in bytes.
  void run(const std::byte* from, int64_t from_step, int64_t count, std::byte* to,
           int64_t to_step) const;

  Cast cast_;
  bool adds_;
  int64_t from_size_;
  int64_t to_size_;
};

/// Copies and casts between any layouts and dtypes of one shape, on the available threads. The two
/// must not overlap. Padding lanes are left alone.
void copy_elements(const Desc& from, const void* source, const Desc& to, void* destination);

/// As `copy_elements`, but adds to the destination. The source has its dtype, or is f32
/// where it is bf16 or f16.
void add_elements(const Desc& from, const void* source, const Desc& to, void* destination);

}  // namespace tenon
