#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "tenon/attributes.hpp"
#include "tenon/settings.hpp"
#include "tenon/tenon.h"

struct tenon_options {
  tenon::Attributes values;
  /// Lists of strings, which an Attribute cannot hold. A name is here or in `values`, never both.
  std::map<std::string, std::vector<std::string>, std::less<>> lists;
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

  /// Takes a lone string as a list of one.
  void read(std::string_view name, std::vector<std::string>& field);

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
  static void convert(const Attribute& option, int64_t& field) { field = option.integer(); }
  static void convert(const Attribute& option, double& field) { field = option.real(); }
  static void convert(const Attribute& option, std::vector<int64_t>& field);
  static void convert(const Attribute& option, int& field);
  static void convert(const Attribute& option, size_t& field);
  static void convert(const Attribute& option, Backend& field);
  static void convert(const Attribute& option, Precision& field);
  static void convert(const Attribute& option, Log& field);
  template <class Value>
  static void convert(const Attribute& option, std::optional<Value>& field) {
    convert(option, field.emplace());
  }

  const tenon_options& given_;
  std::vector<std::string> known_;
};

/// The options as an operator's attributes. Null stands for none.
const Attributes& attributes_in(const tenon_options* options);

std::string joined(const std::vector<std::string>& items);

}  // namespace tenon::c_api
