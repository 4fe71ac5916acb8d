#include "c_api/options.hpp"

#include <limits>

#include "c_api/arrays.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

[[noreturn]] void refuse(const Attribute& option, const std::string& wanted) {
  throw InvalidArgument(to_string(option) + " is not " + wanted);
}

int64_t count_up_to(const Attribute& option, int64_t most) {
  const int64_t value = option.integer();
  if (value < 0 || value > most) refuse(option, "a number from 0 to " + std::to_string(most));
  return value;
}

size_t position_among(const Attribute& option, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, option.text());
  if (found == choices.end()) refuse(option, "one of " + joined(choices));
  return found - choices.begin();
}

template <class Value>
void set(tenon_options* options, const char* name, Value value) {
  Attributes& values = not_null(options, "options")->values;
  Attribute option(not_null(name, "name"), std::move(value));
  const auto old = std::ranges::find(values, option.name(), &Attribute::name);
  if (old != values.end())
    *old = std::move(option);
  else
    values.push_back(std::move(option));
}

}  // namespace

OptionReader::OptionReader(const tenon_options* options) {
  if (options != nullptr) given_ = options->values;
}

const Attribute* OptionReader::find(std::string_view name) {
  known_.emplace_back(name);
  const auto found = std::ranges::find(given_, name, &Attribute::name);
  return found == given_.end() ? nullptr : &*found;
}

void OptionReader::finish() const {
  for (const Attribute& option : given_) {
    if (std::ranges::count(known_, option.name()) > 0) continue;
    throw InvalidArgument("there is no option '" + option.name() + "'; the options are " +
                          joined(known_));
  }
}

void OptionReader::convert(const Attribute& option, int& field) {
  field = static_cast<int>(count_up_to(option, std::numeric_limits<int>::max()));
}

void OptionReader::convert(const Attribute& option, size_t& field) {
  field = count_up_to(option, std::numeric_limits<ptrdiff_t>::max());
}

void OptionReader::convert(const Attribute& option, Backend& field) {
  field = parse_backend(option.text());
}

void OptionReader::convert(const Attribute& option, Precision& field) {
  field = static_cast<Precision>(position_among(option, {"f32", "bf16"}));
}

void OptionReader::convert(const Attribute& option, Log& field) {
  field = static_cast<Log>(position_among(option, {"warnings", "fallback", "dispatch"}));
}

std::string c_api::joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

tenon_status tenon_options_create(tenon_options** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_options;
  });
}

void tenon_options_free(tenon_options* options) { delete options; }

tenon_status tenon_options_set_bool(tenon_options* options, const char* name, int32_t value) {
  return guard(__func__, [&] { set(options, name, value != 0); });
}

tenon_status tenon_options_set_int(tenon_options* options, const char* name, int64_t value) {
  return guard(__func__, [&] { set(options, name, value); });
}

tenon_status tenon_options_set_real(tenon_options* options, const char* name, double value) {
  return guard(__func__, [&] { set(options, name, value); });
}

tenon_status tenon_options_set_string(tenon_options* options, const char* name, const char* value) {
  return guard(__func__, [&] { set(options, name, not_null(value, "value")); });
}

tenon_status tenon_options_set_ints(tenon_options* options, const char* name, const int64_t* values,
                                    size_t count) {
  return guard(__func__, [&] { set(options, name, dims_from(values, count, "values")); });
}

tenon_status tenon_options_set_reals(tenon_options* options, const char* name, const double* values,
                                     size_t count) {
  return guard(__func__, [&] {
    const std::span<const double> list = span_of(values, count, "values");
    set(options, name, std::vector<double>(list.begin(), list.end()));
  });
}
