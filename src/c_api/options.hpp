#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "tenon/attributes.hpp"
#include "tenon/settings.hpp"
#include "tenon/tenon.h"

struct tenon_options {
  tenon::Attributes values;
};

namespace tenon::c_api {

/// Reads options into the fields of C++ structs. A field whose name is not given stays as it is.
class OptionReader {
 public:
  /// Null stands for no options.
  explicit OptionReader(const tenon_options* options);

  template <class Field>
  void read(std::string_view name, Field& field) {
    if (const Attribute* option = find(name)) convert(*option, field);
  }

  /// Reads the fields that Settings and ModelOptions share.
  template <class Options>
  void read_execution(Options& options) {
    read("threads", options.threads);
    read("backend", options.backend);
    read("precision", options.precision);
    read("winograd", options.winograd);
    read("strict", options.strict);
    read("flush_denormals", options.flush_denormals);
  }

  /// Throws if an option was given that has not been read.
  void finish() const;

 private:
  const Attribute* find(std::string_view name);

  static void convert(const Attribute& option, bool& field) { field = option.boolean(); }
  static void convert(const Attribute& option, std::string& field) { field = option.text(); }
  static void convert(const Attribute& option, int& field);
  static void convert(const Attribute& option, size_t& field);
  static void convert(const Attribute& option, Backend& field);
  static void convert(const Attribute& option, Precision& field);
  static void convert(const Attribute& option, Log& field);
  template <class Value>
  static void convert(const Attribute& option, std::optional<Value>& field) {
    convert(option, field.emplace());
  }

  std::span<const Attribute> given_;
  std::vector<std::string> known_;
};

std::string joined(const std::vector<std::string>& items);

}  // namespace tenon::c_api
