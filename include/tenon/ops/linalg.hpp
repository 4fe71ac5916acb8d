#pragma once

#include "tenon/ndarray.hpp"

// Each works on floating matrices [..., M, N]. bf16 and f16 are computed in f32. A matrix that
// holds NaN or an infinity gives NaN, and leaves the others of its batch as they would be.

namespace tenon {

/// The x with a x = b, for a [..., N, N] and b [..., N, K] or [N], whose batches broadcast. It
/// throws if a matrix is singular.
TENON_API NDArray solve(const NDArray& a, const NDArray& b, const Output& out = {});

/// The inverse of each matrix of a [..., N, N]. It throws if one is singular.
TENON_API NDArray inv(const NDArray& a);

/// The determinants [...] of a [..., N, N].
TENON_API NDArray det(const NDArray& a, const Output& out = {});

struct SlogdetResult {
  NDArray sign;  ///< 1, -1, or 0 for a singular matrix.
  NDArray logabsdet;
};

/// The signs of the determinants and the logarithms of their magnitudes, which do not overflow.
TENON_API SlogdetResult slogdet(const NDArray& a);

struct CholeskyOptions {
  bool upper = false;  ///< Reads the upper triangle, and gives the transpose of the factor.
};

/// The lower triangular l whose product with its transpose is a [..., N, N]. It reads the lower
/// triangle, and throws unless that is of a positive definite matrix.
TENON_API NDArray cholesky(const NDArray& a, const CholeskyOptions& options = {},
                           const Output& out = {});

enum class QrMode : uint8_t {
  reduced,   ///< q is [..., M, K] and r [..., K, N], for K the smaller of M and N.
  complete,  ///< K is M.
};

struct QrResult {
  NDArray q;  ///< Its columns are orthonormal.
  NDArray r;  ///< Upper triangular.
};

/// The factors of a [..., M, N] = q r. It has no gradient.
TENON_API QrResult qr(const NDArray& a, QrMode mode = QrMode::reduced);

struct EighResult {
  NDArray eigenvalues;   ///< [..., N], rising.
  NDArray eigenvectors;  ///< [..., N, N], as columns. Their signs may differ from NumPy's.
};

/// The eigenvalues and eigenvectors of a symmetric a [..., N, N], of which it reads the lower
/// triangle. It has no gradient.
TENON_API EighResult eigh(const NDArray& a);

/// The eigenvalues alone, which takes less time and has a gradient.
TENON_API NDArray eigvalsh(const NDArray& a);

struct SvdOptions {
  bool full_matrices = true;  ///< If false, u is [..., M, K] and vh [..., K, N].
};

struct SvdResult {
  NDArray u;   ///< [..., M, M]
  NDArray s;   ///< [..., K], falling, for K the smaller of M and N.
  NDArray vh;  ///< [..., N, N]
};

/// The singular value decomposition a = u diag(s) vh. It has no gradient.
TENON_API SvdResult svd(const NDArray& a, const SvdOptions& options = {});

/// The singular values alone, which takes less time and has a gradient.
TENON_API NDArray svdvals(const NDArray& a);

}  // namespace tenon
