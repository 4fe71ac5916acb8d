#pragma once

#include <stdexcept>

#include "tenon/export.hpp"

namespace tenon {

/// The base of every exception that Tenon throws.
class TENON_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A shape, dtype, attribute or value that the call cannot accept.
class TENON_API InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A file that is missing, damaged or cannot be written.
class TENON_API FileError : public Error {
 public:
  using Error::Error;
};

/// A valid request that Tenon cannot serve, or that strict mode forbids.
class TENON_API Unsupported : public Error {
 public:
  using Error::Error;
};

/// An allocation failed.
class TENON_API OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// In check mode, a kernel departed from the reference.
class TENON_API CheckFailure : public Error {
 public:
  using Error::Error;
};

/// A run was stopped by a CancelScope.
class TENON_API Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace tenon
