#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "tenon/decoder.hpp"

namespace tenon::decoder {

using Json = nlohmann::json;

/// Text from a file, in quotes, short and printable.
std::string shown(const Json& value);

/// Throws FileError unless the file is JSON of a sane depth.
Json read_json(const std::filesystem::path& path);

/// The settings of a model, from either kind of file. Errors name the key. A null counts as absent.
class Keys {
 public:
  /// `prefix` goes before the keys in messages.
  explicit Keys(Json values, std::string prefix = {});

  /// Null if it is absent.
  const Json& operator[](const std::string& key);

  /// A positive integer. Each of these throws if the key is absent and there is no default.
  int64_t size(const std::string& key, std::optional<int64_t> otherwise = {});
  /// A positive number.
  double number(const std::string& key, std::optional<double> otherwise = {});
  std::string text(const std::string& key, const std::optional<std::string>& otherwise = {});
  bool flag(const std::string& key, bool otherwise = false);
  /// One token or a list of them; none if it is absent.
  Tokens tokens(const std::string& key);

  /// Refuses the key unless it is absent or has this value.
  void allow_only(const std::string& key, const Json& neutral);
  /// Refuses any key that has not been asked for.
  void allow_no_others();
  /// Throws that Tenon does not implement this key with its value.
  [[noreturn]] void refuse(const std::string& key, const std::string& advice = {});

 private:
  template <class T>
  T read(const std::string& key, const std::optional<T>& otherwise, bool (*suits)(const Json&),
         const char* kind);

  Json values_;
  std::string prefix_;
  std::set<std::string> asked_;
};

}  // namespace tenon::decoder
