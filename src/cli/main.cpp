#include <algorithm>
#include <iostream>
#include <span>

#include "cli/command.hpp"
#include "cli/progress.hpp"
#include "cli/text.hpp"
#include "tenon/error.hpp"
#include "tenon/settings.hpp"
#include "tenon/system.hpp"

namespace tenon::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

struct Entry {
  std::string name;
  std::unique_ptr<Command> command;
};

int run_command(std::span<const char* const> words) {
  const Entry entries[] = {
      {"info", make_info()},         {"run", make_run()},     {"bench", make_bench()},
      {"profile", make_profile()},   {"check", make_check()}, {"quantize", make_quantize()},
      {"accuracy", make_accuracy()}, {"tune", make_tune()},
  };
  Parser parser("Runs, times and examines ONNX models with Tenon.",
                "tenon " + std::string(version()),
                "Each command has its own --help, and takes --json.\n"
                "The exit status is 0 on success, 1 on failure and 2 for a wrong command line.");
  bool as_json = false;
  for (const auto& [name, command] : entries) {
    const Arguments arguments =
        parser.add_command(name, command->summary(), "EXAMPLES:\n" + command->examples());
    arguments.flag(as_json, "--json", "Print the result, or the error, as one JSON object");
    command->declare(arguments);
  }
  const auto chosen = parser.parse(static_cast<int>(words.size()), words.data());
  if (!chosen) return 0;

  const Report report = std::ranges::find(entries, *chosen, &Entry::name)->command->run();
  std::cout << (as_json ? report.json.text() : report.text) << std::flush;
  if (!std::cout) throw FileError("cannot write to standard output");
  return report.failed ? failure_status : 0;
}

const char* kind_of(const std::exception* error) {
  if (dynamic_cast<const UsageError*>(error) != nullptr) return "usage";
  if (dynamic_cast<const InvalidArgument*>(error) != nullptr) return "invalid_argument";
  if (dynamic_cast<const FileError*>(error) != nullptr) return "file";
  if (dynamic_cast<const Unsupported*>(error) != nullptr) return "unsupported";
  if (dynamic_cast<const CheckFailure*>(error) != nullptr) return "check";
  if (dynamic_cast<const OutOfMemory*>(error) != nullptr) return "out_of_memory";
  if (dynamic_cast<const std::bad_alloc*>(error) != nullptr) return "out_of_memory";
  return "other";
}

int report_error(const std::exception& error, std::span<const char* const> words) {
  const std::string_view kind = kind_of(&error);
  std::cerr << "tenon: " << printable_lines(error.what()) << "\n";
  if (kind == "usage") std::cerr << "Add --help to see how it is used.\n";
  // The parser may have failed before it came to the flag.
  if (std::ranges::count(words, std::string_view("--json")) > 0) {
    const Json details = Json::object({{"kind", kind}, {"message", error.what()}});
    std::cout << Json::object({{"error", details}}).text();
  }
  return kind == "usage" ? usage_status : failure_status;
}

void log(std::string_view line) {
  Progress::erase();
  std::cerr << "tenon: " + printable(line) + "\n";
}

}  // namespace
}  // namespace tenon::cli

int main(int count, char** values) {
  const std::span<const char* const> words(values, count);
  try {
    tenon::set_log_handler(tenon::cli::log);
    return tenon::cli::run_command(words);
  } catch (const std::exception& error) {
    return tenon::cli::report_error(error, words);
  }
}
