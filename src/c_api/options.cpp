#include "c_api/options.hpp"

#include <limits>

#include "c_api/arrays.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

int64_t count_up_to(const Attribute& option, int64_t most) {
  const int64_t value = option.integer();
  if (value >= 0 && value <= most) return value;
  throw InvalidArgument(to_string(option) + " is not a number from 0 to " + std::to_string(most));
}

[[noreturn]] void refuse_list(std::string_view name) {
  throw InvalidArgument("'" + std::string(name) + "' cannot be a list of strings");
}

const tenon_options& or_none(const tenon_options* options) {
  static const auto* const none = new tenon_options;  // For calls during static destruction too.
  return options != nullptr ? *options : *none;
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
  options->lists.erase(name);
}

}  // namespace

OptionReader::OptionReader(const tenon_options* options) : given_(or_none(options)) {}

const Attribute* OptionReader::find(std::string_view name) {
  known_.emplace_back(name);
  if (given_.lists.contains(name)) refuse_list(name);
  const auto found = std::ranges::find(given_.values, name, &Attribute::name);
  return found == given_.values.end() ? nullptr : &*found;
}

void OptionReader::read(std::string_view name, std::vector<std::string>& field) {
  if (const auto list = given_.lists.find(name); list != given_.lists.end()) {
    known_.emplace_back(name);
    field = list->second;
  } else if (const Attribute* option = find(name)) {
    field = {option->text()};
  }
}

void OptionReader::finish() const {
  const auto require_known = [&](const std::string& name) {
    if (std::ranges::count(known_, name) > 0) return;
    throw InvalidArgument("there is no option '" + name + "'; the options are " + joined(known_));
  };
  for (const Attribute& option : given_.values) require_known(option.name());
  for (const auto& list : given_.lists) require_known(list.first);
}

void OptionReader::convert(const Attribute& option, std::vector<int64_t>& field) {
  const Dims values = option.integers();
  field.assign(values.begin(), values.end());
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
  field = parse_precision(option.text());
}

void OptionReader::convert(const Attribute& option, Log& field) {
  field = parse_log(option.text());
}

const Attributes& c_api::attributes_in(const tenon_options* options) {
  const tenon_options& given = or_none(options);
  if (!given.lists.empty()) refuse_list(given.lists.begin()->first);
  return given.values;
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

tenon_status tenon_options_set_strings(tenon_options* options, const char* name,
                                       const char* const* values, size_t count) {
  return guard(__func__, [&] {
    std::vector<std::string> list;
    for (const char* value : span_of(values, count, "values")) {
      list.emplace_back(not_null(value, "values[i]"));
    }
    not_null(options, "options")->lists[not_null(name, "name")] = std::move(list);
    std::erase_if(options->values, [&](const Attribute& old) { return old.name() == name; });
  });
}
