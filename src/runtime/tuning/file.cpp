// The tuning file, which docs/tuning.md describes.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/log.hpp"
#include "core/platform/machine.hpp"
#include "runtime/tuning/choices.hpp"
#include "tenon/files.hpp"
#include "tenon/system.hpp"

namespace tenon {
namespace tuning {
namespace {

using Json = nlohmann::json;

constexpr const char* format_name = "tenon tuning";
constexpr int64_t format_version = 1;
constexpr size_t max_file_bytes = size_t{64} << 20;
constexpr size_t max_values = 16 * max_choices;
constexpr int max_depth = 8;
constexpr size_t max_name_length = 256;
constexpr int max_threads = 1024;

/// Virtual machines give several generations of a CPU one name, but these tell them apart.
std::string cache_text() {
  const CacheSizes caches = cache_sizes();
  return text(caches.first, " ", caches.second, " ", caches.last);
}

/// All that timings and the names of kernels depend on. The version comes first, since another one
/// may spell the rest differently.
std::vector<std::pair<std::string, std::string>> this_machine() {
  const SystemInfo info = system_info();
  return {{"tenon", info.version},
          {"cpu", info.cpu},
          {"features", listed(info.cpu_features, " ")},
          {"caches", cache_text()},
          {"onednn", info.onednn},
          {"blas", info.blas},
          {"simd", info.simd}};
}

/// Bounds the memory that parsing will take.
void require_modest(std::string_view bytes) {
  require(bytes.size() <= max_file_bytes, "it has ", bytes.size(), " bytes, but the limit is ",
          max_file_bytes);
  size_t values = 0;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char letter = bytes[i];
    if (letter == '"') in_string = !in_string;
    if (in_string) {
      if (letter == '\\') ++i;
    } else if (letter == '[' || letter == '{') {
      require(++depth <= max_depth, "it is nested more than ", max_depth, " deep");
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == ',') {
      require(++values <= max_values, "it has more than ", max_values, " values");
    }
  }
}

const Json& member(const Json& object, const std::string& key, bool (Json::*is_right)() const,
                   std::string_view kind) {
  const auto found = object.find(key);
  require(found != object.end() && ((*found).*is_right)(), "'", key, "' is missing or not ", kind);
  return *found;
}

/// Text from a file ends up in logs and reports, so it may have no control characters.
std::string text_in(const Json& object, const std::string& key, size_t max_length) {
  std::string value = member(object, key, &Json::is_string, "text").get<std::string>();
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7F; };
  require(value.size() <= max_length && std::ranges::none_of(value, is_control), "'", key,
          "' is too long or has control characters");
  return value;
}

int count_in(const Json& object, const std::string& key, int most) {
  const auto value = member(object, key, &Json::is_number_unsigned, "a count").get<uint64_t>();
  require(value <= static_cast<uint64_t>(most), "'", key, "' is ", value, ", but at most ", most,
          " is allowed");
  return static_cast<int>(value);
}

double seconds_in(const Json& object, const std::string& key) {
  const auto value = member(object, key, &Json::is_number, "a number").get<double>();
  require(value >= 0, "'", key, "' is negative");
  return value;
}

Choice parse_choice(const Json& object) {
  Choice choice;
  choice.call = text_in(object, "call", max_call_length);
  choice.replaces_default =
      member(object, "replaces_default", &Json::is_boolean, "true or false").get<bool>();
  choice.backend = parse_backend(text_in(object, "backend", max_name_length));
  choice.implementation = text_in(object, "implementation", max_name_length);
  choice.variant = count_in(object, "variant", max_variant);
  choice.threads = count_in(object, "threads", max_threads);
  choice.seconds = seconds_in(object, "seconds");
  choice.default_implementation = text_in(object, "default_implementation", max_name_length);
  choice.default_seconds = seconds_in(object, "default_seconds");
  return choice;
}

Choices parse_file(std::string_view bytes) {
  require_modest(bytes);
  const Json file = Json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (file.is_discarded()) {
    const std::string kind = identify_file(bytes);
    const bool starts_right = bytes.starts_with('{');
    fail("it is ", kind.empty() || starts_right ? "damaged or not JSON" : kind);
  }
  const auto format = file.find("format");
  require(format != file.end() && *format == format_name, "it is not a tuning file");
  const int version = count_in(file, "version", INT32_MAX);
  require(version == format_version, "it has format version ", version, ", and this Tenon reads ",
          format_version);

  const Json& machine = member(file, "machine", &Json::is_object, "an object");
  for (const auto& [key, here] : this_machine()) {
    const std::string there = text_in(machine, key, max_call_length);
    require(there == here, "it was made with ", key, " '", there, "', and this process has '", here,
            "'");
  }
  Choices choices;
  for (const Json& object : member(file, "choices", &Json::is_array, "a list")) {
    const Choice choice = parse_choice(object);
    require(choices.emplace(choice.call, choice).second, "it has two choices for ", choice.call);
  }
  return choices;
}

std::string write_choices(const Choices& choices) {
  Json list = Json::array();
  for (const auto& [call, choice] : choices) {
    Json& object = list.emplace_back();
    object["call"] = call;
    object["replaces_default"] = choice.replaces_default;
    object["backend"] = std::string(to_string(choice.backend));
    object["implementation"] = choice.implementation;
    object["variant"] = choice.variant;
    object["threads"] = choice.threads;
    object["seconds"] = choice.seconds;
    object["default_implementation"] = choice.default_implementation;
    object["default_seconds"] = choice.default_seconds;
  }
  Json file;
  file["format"] = format_name;
  file["version"] = format_version;
  for (const auto& [key, value] : this_machine()) file["machine"][key] = value;
  file["choices"] = std::move(list);
  return file.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace
}  // namespace tuning

void save_tuning(const std::string& path) {
  write_file(path, tuning::write_choices(tuning::all_choices()));
}

bool load_tuning(const std::string& path) {
  try {
    tuning::adopt_choices(tuning::parse_file(MappedFile(path).bytes()));
    return true;
  } catch (const FileError& error) {
    log_line(text("warning: the tuning file is ignored: ", error.what()));
  } catch (const InvalidArgument& error) {
    log_line(text("warning: the tuning file '", path, "' is ignored: ", error.what()));
  }
  return false;
}

}  // namespace tenon
