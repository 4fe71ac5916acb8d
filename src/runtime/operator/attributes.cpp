#include "tenon/attributes.hpp"

#include <cmath>

#include "core/errors.hpp"

namespace tenon {
namespace {

bool is_whole(double value) { return std::fabs(value) < 0x1p63 && value == std::floor(value); }

std::string value_text(const Attribute& attribute) {
  switch (attribute.kind()) {
    case Attribute::Kind::none: return "none";
    case Attribute::Kind::boolean: return attribute.boolean() ? "true" : "false";
    case Attribute::Kind::integer: return text(attribute.integer());
    case Attribute::Kind::real: return text(attribute.real());
    case Attribute::Kind::text: return attribute.text();
    case Attribute::Kind::integers: return text(attribute.integers());
    default: break;
  }
  std::vector<std::string> items;
  for (const double value : attribute.reals()) items.push_back(text(value));
  return "[" + listed(items) + "]";
}

}  // namespace

Attribute::Attribute(std::string name, bool value)
    : name_(std::move(name)), kind_(Kind::boolean), integers_{value ? 1 : 0} {}

Attribute::Attribute(std::string name, int value) : Attribute(std::move(name), int64_t{value}) {}

Attribute::Attribute(std::string name, int64_t value)
    : name_(std::move(name)), kind_(Kind::integer), integers_{value} {}

Attribute::Attribute(std::string name, double value)
    : name_(std::move(name)), kind_(Kind::real), reals_{value} {}

Attribute::Attribute(std::string name, const char* value)
    : Attribute(std::move(name), std::string(value)) {}

Attribute::Attribute(std::string name, std::string value)
    : name_(std::move(name)), kind_(Kind::text), text_(std::move(value)) {}

Attribute::Attribute(std::string name, DType value)
    : Attribute(std::move(name), std::string(to_string(value))) {}

Attribute::Attribute(std::string name, const Dims& values)
    : name_(std::move(name)), kind_(Kind::integers), integers_(values) {}

Attribute::Attribute(std::string name, std::initializer_list<int> values)
    : Attribute(std::move(name), Dims::of(values)) {}

Attribute::Attribute(std::string name, std::initializer_list<double> values)
    : Attribute(std::move(name), std::vector<double>(values)) {}

Attribute::Attribute(std::string name, std::vector<double> values)
    : name_(std::move(name)), kind_(Kind::reals), reals_(std::move(values)) {}

void Attribute::refuse(const char* wanted) const {
  fail("attribute '", name_, "' must be ", wanted, ", but is ", value_text(*this));
}

bool Attribute::boolean() const {
  const bool is_bit = kind_ == Kind::integer && (integers_[0] == 0 || integers_[0] == 1);
  if (kind_ != Kind::boolean && !is_bit) refuse("true or false");
  return integers_[0] != 0;
}

int64_t Attribute::integer() const {
  if (kind_ == Kind::real && is_whole(reals_[0])) return static_cast<int64_t>(reals_[0]);
  if (kind_ != Kind::integer) refuse("an integer");
  return integers_[0];
}

double Attribute::real() const {
  if (kind_ == Kind::integer) return static_cast<double>(integers_[0]);
  if (kind_ != Kind::real) refuse("a number");
  return reals_[0];
}

const std::string& Attribute::text() const {
  if (kind_ != Kind::text) refuse("a string");
  return text_;
}

Dims Attribute::integers() const {
  if (kind_ == Kind::integer || kind_ == Kind::integers) return integers_;
  bool whole = kind_ == Kind::reals;
  for (const double value : reals_) whole = whole && is_whole(value);
  if (!whole) refuse("a list of integers");
  return Dims::of(reals_);
}

std::vector<double> Attribute::reals() const {
  if (kind_ == Kind::real || kind_ == Kind::reals) return reals_;
  if (kind_ != Kind::integer && kind_ != Kind::integers) refuse("a list of numbers");
  return {integers_.begin(), integers_.end()};
}

std::string to_string(const Attribute& attribute) {
  return attribute.name() + "=" + value_text(attribute);
}

const Attribute& find_attribute(const Attributes& attributes, std::string_view name) {
  std::vector<std::string> names;
  for (const Attribute& attribute : attributes) {
    if (attribute.name() == name) return attribute;
    names.push_back(attribute.name());
  }
  fail("there is no attribute '", name,
       "'; the attributes are: ", names.empty() ? "none" : listed(names));
}

}  // namespace tenon
