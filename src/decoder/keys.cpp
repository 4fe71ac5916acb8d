#include "decoder/keys.hpp"

#include <algorithm>

#include "tenon/files.hpp"

namespace tenon::decoder {
namespace {

bool is_count(const Json& value) {
  return value.is_number_integer() && value >= 0 && value <= INT32_MAX;
}

}  // namespace

std::string shown(const Json& value) {
  constexpr size_t longest = 100;
  // Writing out a nested value takes a stack as deep as it is.
  if (value.is_structured()) return value.is_array() ? "[...]" : "{...}";
  const std::string text =
      value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

Json read_json(const std::filesystem::path& path) {
  const MappedFile file(path);
  constexpr int deepest = 32;
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > deepest) throw FileError(path.filename().string() + " is nested too deeply");
    return true;
  };
  try {
    return Json::parse(file.bytes(), limit_depth);
  } catch (const Json::exception& error) {
    const std::string identity = identify_file(file.bytes());
    throw FileError(
        path.filename().string() + " is not valid JSON: " +
        (identity.empty() || identity == "JSON text" ? shown(error.what()) : "it is " + identity));
  }
}

Keys::Keys(Json values, std::string prefix)
    : values_(std::move(values)), prefix_(std::move(prefix)) {
  if (!values_.is_object())
    throw FileError(prefix_ + "* should be a table of settings, but is " + shown(values_));
}

const Json& Keys::operator[](const std::string& key) {
  asked_.insert(key);
  return values_[key];
}

template <class T>
T Keys::read(const std::string& key, const std::optional<T>& otherwise, bool (*suits)(const Json&),
             const char* kind) {
  const Json& value = (*this)[key];
  if (value.is_null() && otherwise) return *otherwise;
  if (suits(value)) return value.get<T>();
  throw FileError(
      "the setting " + shown(prefix_ + key) +
      (value.is_null() ? " is missing" : " is " + shown(value) + ", which is not " + kind));
}

int64_t Keys::size(const std::string& key, std::optional<int64_t> otherwise) {
  return read(
      key, otherwise, [](const Json& value) { return is_count(value) && value != 0; }, "a size");
}

double Keys::number(const std::string& key, std::optional<double> otherwise) {
  const auto suits = [](const Json& value) {
    return value.is_number() && value > 0 && value < 1e38;
  };
  return read(key, otherwise, suits, "a positive number");
}

std::string Keys::text(const std::string& key, const std::optional<std::string>& otherwise) {
  return read(key, otherwise, [](const Json& value) { return value.is_string(); }, "text");
}

bool Keys::flag(const std::string& key, bool otherwise) {
  return read<bool>(
      key, otherwise, [](const Json& value) { return value.is_boolean(); }, "true or false");
}

Tokens Keys::tokens(const std::string& key) {
  if (is_count((*this)[key])) return {values_[key].get<int64_t>()};
  const auto suits = [](const Json& value) {
    return value.is_array() && std::all_of(value.begin(), value.end(), is_count);
  };
  return read<Tokens>(key, Tokens{}, suits, "a token or a list of them");
}

void Keys::allow_only(const std::string& key, const Json& neutral) {
  if (!(*this)[key].is_null() && values_[key] != neutral) refuse(key);
}

void Keys::allow_no_others() {
  for (const auto& [key, value] : values_.get_ref<const Json::object_t&>()) {
    if (!asked_.contains(key) && !value.is_null()) refuse(key, "remove it to run without");
  }
}

void Keys::refuse(const std::string& key, const std::string& advice) {
  throw Unsupported("Tenon does not implement the setting " + shown(prefix_ + key) + " = " +
                    shown(values_[key]) + (advice.empty() ? "" : "; ") + advice);
}

}  // namespace tenon::decoder
