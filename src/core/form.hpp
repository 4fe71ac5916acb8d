#pragma once

#include <string>
#include <typeinfo>

#include "core/desc.hpp"

namespace tenon {

/// Tells apart the ways in which one array can be laid out or packed. It is made of the type that
/// does the packing and of the numbers that decide the bytes, so no two packers can be confused.
class Form {
 public:
  /// None.
  Form() = default;

  /// Each part is an integer, an enum, Dims, a Desc, a string or another Form.
  template <class Packer, class... Parts>
  static Form of(const Parts&... parts) {
    Form form;
    form.bytes_.reserve(16 * sizeof(int64_t));
    form.add(reinterpret_cast<intptr_t>(&typeid(Packer)));
    (form.add(parts), ...);
    return form;
  }

  explicit operator bool() const { return !bytes_.empty(); }
  auto operator<=>(const Form&) const = default;
  size_t held_bytes() const { return bytes_.capacity(); }

 private:
  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void add(Number number) {
    const auto word = static_cast<int64_t>(number);
    bytes_.append(reinterpret_cast<const char*>(&word), sizeof(word));
  }
  // Lists carry their length, so different parts never read alike.
  void add(const Dims& dims);
  void add(const Desc& desc);
  void add(const std::string& bytes);
  void add(const Form& form) { add(form.bytes_); }

  std::string bytes_;
};

}  // namespace tenon
