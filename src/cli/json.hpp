#pragma once

#include <concepts>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

/// A JSON value that is only ever written. It spares each command the whole of nlohmann_json.
class Json {
 public:
  struct Member;

  /// Null.
  Json();
  Json(bool value);
  Json(std::integral auto value) : Json(Kind::integer, static_cast<int64_t>(value)) {}
  /// NaN and the infinities are written as null.
  Json(double value);
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}

  // Member is not complete here, so whatever makes or destroys a list of them is defined later.
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json object(std::vector<Member> members);
  static Json list();
  template <class Range>
  static Json list(const Range& values) {
    Json result = list();
    for (const auto& value : values) result.append(value);
    return result;
  }

  /// Adds to a list.
  void append(Json value);
  /// Adds to an object.
  void add(std::string key, Json value);

  /// Valid JSON whatever the strings hold: bytes that are not UTF-8 become U+FFFD.
  std::string text(bool indented = true) const;

 private:
  enum class Kind : uint8_t { null, boolean, integer, real, text, list, object };

  Json(Kind kind, int64_t integer);

  nlohmann::ordered_json converted() const;

  Kind kind_ = Kind::null;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<Member> members_;
};

struct Json::Member {
  std::string key;
  Json value;
};

}  // namespace tenon::cli
