#pragma once

#include <memory>
#include <string>

#include "cli/arguments.hpp"
#include "cli/json.hpp"

namespace tenon::cli {

/// What a command found, in both of the forms in which it may be printed.
struct Report {
  std::string text;
  Json json;
  bool failed = false;
};

/// One of the tool's commands. A new one is a file in commands/ and a row in main.cpp.
class Command {
 public:
  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  virtual std::string summary() const = 0;
  /// The end of its `--help`.
  virtual std::string examples() const = 0;
  virtual void declare(const Arguments& arguments) = 0;
  virtual Report run() const = 0;
};

std::unique_ptr<Command> make_info();
std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_bench();
std::unique_ptr<Command> make_profile();
std::unique_ptr<Command> make_check();
std::unique_ptr<Command> make_quantize();
std::unique_ptr<Command> make_accuracy();
std::unique_ptr<Command> make_tune();

}  // namespace tenon::cli
