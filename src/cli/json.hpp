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
  Json() = default;
  Json(bool value) : kind_(Kind::boolean), integer_(value ? 1 : 0) {}
  Json(std::integral auto value) : kind_(Kind::integer), integer_(static_cast<int64_t>(value)) {}
  /// NaN and the infinities are written as null.
  Json(double value) : kind_(Kind::real), real_(value) {}
  Json(std::string_view value) : kind_(Kind::text), text_(value) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}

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
