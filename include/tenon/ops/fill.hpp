#pragma once

#include "tenon/ops/binary.hpp"

namespace tenon {

/// A new row-major array in the shape of x, and by default in its dtype, with every element
/// `value`.
TENON_API NDArray full_like(const NDArray& x, const Operand& value,
                            std::optional<DType> dtype = {});

/// As `full_like`, with zeros.
TENON_API NDArray zeros_like(const NDArray& x, std::optional<DType> dtype = {});

/// As `full_like`, with ones.
TENON_API NDArray ones_like(const NDArray& x, std::optional<DType> dtype = {});

/// As `full_like`, with elements that are yet to be written.
TENON_API NDArray empty_like(const NDArray& x, std::optional<DType> dtype = {});

struct EyeOptions {
  std::optional<int64_t> columns = {};  ///< By default as many as there are rows.
  int64_t diagonal = 0;                 ///< 0 is the main one, 1 the next above.
  DType dtype = DType::f32;
};

/// A matrix with ones on a diagonal and zeros elsewhere.
TENON_API NDArray eye(int64_t rows, const EyeOptions& options = {});

struct LinspaceOptions {
  bool endpoint = true;  ///< If false, the values end one step before `stop`.
  DType dtype = DType::f32;
};

/// A vector of `count` evenly spaced values from `start` to `stop`.
TENON_API NDArray linspace(double start, double stop, int64_t count,
                           const LinspaceOptions& options = {});

enum class GridOrder : uint8_t {
  ij,  ///< Vector i varies along axis i, as in PyTorch.
  xy,  ///< The first two axes change places, as in NumPy.
};

/// For each vector a read-only view that repeats it over the grid that they all span.
TENON_API Arrays meshgrid(const Arrays& vectors, GridOrder indexing = GridOrder::ij);

}  // namespace tenon
