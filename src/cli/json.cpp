#include "cli/json.hpp"

#include <nlohmann/json.hpp>

namespace tenon::cli {

Json::Json() = default;
Json::Json(Kind kind, int64_t integer) : kind_(kind), integer_(integer) {}
Json::Json(bool value) : Json(Kind::boolean, value ? 1 : 0) {}
Json::Json(double value) : kind_(Kind::real), real_(value) {}
Json::Json(std::string_view value) : kind_(Kind::text), text_(value) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::object(std::vector<Member> members) {
  Json result;
  result.kind_ = Kind::object;
  result.members_ = std::move(members);
  return result;
}

Json Json::list() {
  Json result;
  result.kind_ = Kind::list;
  return result;
}

void Json::append(Json value) { add({}, std::move(value)); }

void Json::add(std::string key, Json value) {
  members_.push_back({std::move(key), std::move(value)});
}

nlohmann::ordered_json Json::converted() const {
  switch (kind_) {
    case Kind::null: return nullptr;
    case Kind::boolean: return integer_ != 0;
    case Kind::integer: return integer_;
    case Kind::real: return real_;
    case Kind::text: return text_;
    case Kind::list: {
      auto list = nlohmann::ordered_json::array();
      for (const Member& member : members_) list.push_back(member.value.converted());
      return list;
    }
    case Kind::object: break;
  }
  auto object = nlohmann::ordered_json::object();
  for (const Member& member : members_) object[member.key] = member.value.converted();
  return object;
}

std::string Json::text(bool indented) const {
  constexpr auto replace = nlohmann::ordered_json::error_handler_t::replace;
  return converted().dump(indented ? 2 : -1, ' ', /*ensure_ascii=*/true, replace) + "\n";
}

}  // namespace tenon::cli
