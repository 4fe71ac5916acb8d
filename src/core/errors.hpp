#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/dims.hpp"
#include "tenon/dtype.hpp"
#include "tenon/error.hpp"

namespace tenon {

/// A value on its way into a message.
struct Piece {
  Piece(const char* value);
  Piece(std::string_view value);
  Piece(const std::string& value);
  Piece(double value);
  Piece(const Dims& value);
  Piece(DType value);
  Piece(std::integral auto value) : text(std::to_string(value)) {}
  ~Piece();

  std::string text;
};

std::string join_pieces(std::initializer_list<Piece> pieces);

/// Writes strings, numbers, shapes and dtypes one after another.
template <class... Parts>
[[gnu::noinline]] std::string text(const Parts&... parts) {
  return join_pieces({Piece(parts)...});
}

/// Joins `items` with `separator`.
std::string listed(const std::vector<std::string>& items, std::string_view separator = ", ");

/// How a part is passed, so that literals of all lengths share one instance of a template.
template <class Part>
using Passed = std::conditional_t<std::is_array_v<Part>, const char*, const Part&>;

template <class Kind, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void throw_joined(Parts... parts) {
  throw Kind(join_pieces({Piece(parts)...}));
}

/// Throws a `Kind` whose message is the parts. `apply` puts the operator's name before it.
template <class Kind = InvalidArgument, class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(const Parts&... parts) {
  throw_joined<Kind, Passed<Parts>...>(parts...);
}

/// Fails unless `condition` holds.
template <class Kind = InvalidArgument, class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]]
    fail<Kind>(parts...);
}

/// Inside a catch block, throws the same kind of Error with "context: " before its message. A
/// failed allocation becomes OutOfMemory; other exceptions pass unchanged.
[[noreturn]] void rethrow_within(std::string_view context);

/// Runs a function that is made of operators, so that its errors bear its own name.
template <class Body>
auto under_name(const char* name, const Body& body) {
  try {
    return body();
  } catch (...) {
    rethrow_within(name);
  }
}

}  // namespace tenon
