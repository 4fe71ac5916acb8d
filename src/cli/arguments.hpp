#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

// The part of CLI11 that commands need, so that only one file has to compile it.

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace tenon::cli {

/// A command line that cannot be understood.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An option as `--help` shows it. A name without a dash makes it positional.
struct Option {
  std::string names;  ///< As in "-o,--output".
  std::string value;  ///< A word for its value, as in "FILE".
  std::string help;
  bool required = false;
  std::vector<std::string> choices;  ///< For text: all that it may be.
  double least = 0;                  ///< For a number.
};

/// Binds the options of one command to variables, whose present values are the defaults.
class Arguments {
 public:
  Arguments(CLI::App& app, std::string heading) : app_(&app), heading_(std::move(heading)) {}

  /// The same command's options under another heading of `--help`.
  Arguments under(std::string heading) const { return {*app_, std::move(heading)}; }

  void flag(bool& target, const std::string& names, const std::string& help) const;
  void add(std::string& target, const Option& option) const;
  /// An option that may be repeated.
  void add(std::vector<std::string>& target, const Option& option) const;
  void add(int& target, const Option& option) const;
  void add(std::optional<int>& target, const Option& option) const;
  void add(std::optional<double>& target, const Option& option) const;

 private:
  CLI::App* app_;
  std::string heading_;
};

/// The parser of the whole command line.
class Parser {
 public:
  Parser(const std::string& description, const std::string& version, const std::string& footer);
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  Arguments add_command(const std::string& name, const std::string& summary,
                        const std::string& footer);

  /// The name of the chosen command, or nothing if help or the version was asked for and printed.
  std::optional<std::string> parse(int count, const char* const* words);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace tenon::cli
