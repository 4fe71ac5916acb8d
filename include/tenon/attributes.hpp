#pragma once

#include <string>
#include <vector>

#include "tenon/dims.hpp"
#include "tenon/dtype.hpp"

namespace tenon {

/// An operator's attribute, given by name: `{"stride", {2, 2}}`, `{"mode", "nearest"}`.
class TENON_API Attribute {
 public:
  enum class Kind : uint8_t { none, boolean, integer, real, text, integers, reals };

  /// An optional attribute that is left out.
  explicit Attribute(std::string name) : name_(std::move(name)) {}
  Attribute(std::string name, bool value);
  Attribute(std::string name, int value);
  Attribute(std::string name, int64_t value);
  Attribute(std::string name, double value);
  Attribute(std::string name, const char* value);
  Attribute(std::string name, std::string value);
  Attribute(std::string name, DType value);
  Attribute(std::string name, const Dims& values);
  Attribute(std::string name, std::initializer_list<int> values);
  Attribute(std::string name, std::initializer_list<double> values);
  Attribute(std::string name, std::vector<double> values);

  const std::string& name() const { return name_; }
  Kind kind() const { return kind_; }

  /// These throw unless the value has the kind, or converts to it without loss.
  bool boolean() const;
  int64_t integer() const;
  double real() const;
  const std::string& text() const;
  Dims integers() const;
  std::vector<double> reals() const;

 private:
  [[noreturn]] void refuse(const char* wanted) const;

  std::string name_;
  Kind kind_ = Kind::none;
  Dims integers_;
  std::vector<double> reals_;
  std::string text_;
};

using Attributes = std::vector<Attribute>;

/// As in "stride=[2, 2]".
TENON_API std::string to_string(const Attribute& attribute);

/// The attribute of this name; throws if there is none.
TENON_API const Attribute& find_attribute(const Attributes& attributes, std::string_view name);

}  // namespace tenon
