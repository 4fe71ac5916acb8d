#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime/operator/names.hpp"
#include "tenon/dims.hpp"
#include "tenon/dtype.hpp"

// Finds the members of an operator's struct, from which its signature, its printed form and setting
// by name all follow. A member is one of the types below, an enum, or a struct of such members.
// An enum has uint8_t values 0, 1, ... and a function `constexpr NameList names_of(Enum)`.

namespace tenon {

constexpr NameList names_of(DType /*unused*/) {
  return "f32 f64 bf16 f16 i8 u8 i32 i64 bool i16 u16 u32 u64";
}

/// One member of an operator.
struct Field {
  enum class Type : uint8_t {
    boolean,
    i32,
    i64,
    f32,
    f64,
    dims,
    text,
    reals,
    optional_i64,
    optional_f64,
    choice
  };

  Field() = default;
  explicit Field(bool& member) : type(Type::boolean), address(&member) {}
  explicit Field(int& member) : type(Type::i32), address(&member) {}
  explicit Field(int64_t& member) : type(Type::i64), address(&member) {}
  explicit Field(float& member) : type(Type::f32), address(&member) {}
  explicit Field(double& member) : type(Type::f64), address(&member) {}
  explicit Field(Dims& member) : type(Type::dims), address(&member) {}
  explicit Field(std::string& member) : type(Type::text), address(&member) {}
  explicit Field(std::vector<double>& member) : type(Type::reals), address(&member) {}
  explicit Field(std::optional<int64_t>& member) : type(Type::optional_i64), address(&member) {}
  explicit Field(std::optional<double>& member) : type(Type::optional_f64), address(&member) {}
  template <class Enum>
    requires(std::is_enum_v<Enum> && sizeof(Enum) == 1)
  explicit Field(Enum& member) : type(Type::choice), address(&member) {
    static constexpr NameList names = names_of(Enum{});
    choices = &names;
  }

  Type type;
  void* address;
  const NameList* choices;
};

inline constexpr size_t max_fields = 24;

namespace reflection {

struct Anything {
  template <class T>
  operator T() const;
};

template <class T, class... Initializers>
constexpr size_t count_members() {
  if constexpr (requires { T{Initializers{}..., Anything{}}; }) {
    return count_members<T, Initializers..., Anything>();
  } else {
    return sizeof...(Initializers);
  }
}

// clang-format off
/// Returns `visit(members...)`.
template <class T, class Visit>
constexpr auto with_members(T& object, const Visit& visit) {
  constexpr size_t n = count_members<T>();
  static_assert(n <= 10, "group some members in a nested struct");
  if constexpr (n == 0) { return visit(); }
  else if constexpr (n == 1) { auto& [a] = object; return visit(a); }
  else if constexpr (n == 2) { auto& [a, b] = object; return visit(a, b); }
  else if constexpr (n == 3) { auto& [a, b, c] = object; return visit(a, b, c); }
  else if constexpr (n == 4) { auto& [a, b, c, d] = object; return visit(a, b, c, d); }
  else if constexpr (n == 5) { auto& [a, b, c, d, e] = object; return visit(a, b, c, d, e); }
  else if constexpr (n == 6) { auto& [a, b, c, d, e, f] = object; return visit(a, b, c, d, e, f); }
  else if constexpr (n == 7) {
    auto& [a, b, c, d, e, f, g] = object; return visit(a, b, c, d, e, f, g);
  } else if constexpr (n == 8) {
    auto& [a, b, c, d, e, f, g, h] = object; return visit(a, b, c, d, e, f, g, h);
  } else if constexpr (n == 9) {
    auto& [a, b, c, d, e, f, g, h, i] = object; return visit(a, b, c, d, e, f, g, h, i);
  } else {
    auto& [a, b, c, d, e, f, g, h, i, j] = object; return visit(a, b, c, d, e, f, g, h, i, j);
  }
}
// clang-format on

}  // namespace reflection

/// Writes the fields of `object` from `next` on. The result's type holds their number.
template <class T>
auto collect_fields(T& object, Field*& next) {
  if constexpr (std::is_aggregate_v<T>) {
    return reflection::with_members(object, [&](auto&... members) {
      (collect_fields(members, next), ...);
      constexpr size_t count = (decltype(collect_fields(members, next))::value + ... + 0);
      return std::integral_constant<size_t, count>{};
    });
  } else {
    *next++ = Field(object);
    return std::integral_constant<size_t, 1>{};
  }
}

}  // namespace tenon
