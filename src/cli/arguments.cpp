#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <limits>

#include "cli/text.hpp"

namespace tenon::cli {
namespace {

CLI::Option* describe(CLI::Option* added, const Option& option, const std::string& heading) {
  return added->type_name(option.value)->required(option.required)->group(heading);
}

/// Adds an option whose text `set` converts.
CLI::Option* add_text(CLI::App& app, const Option& option, const std::string& heading,
                      const std::function<void(const std::string&)>& set) {
  return describe(app.add_option_function(option.names, set, option.help), option, heading);
}

template <class Number>
Number number_in(const std::string& word, const Option& option) {
  const std::optional<Number> value = parse_number<Number>(word);
  if (value && *value >= option.least && *value <= std::numeric_limits<Number>::max())
    return *value;
  throw UsageError(option.names + " takes a " + (std::is_integral_v<Number> ? "whole " : "") +
                   "number of at least " + general(option.least) + ", but got " + quote(word));
}

}  // namespace

void Arguments::flag(bool& target, const std::string& names, const std::string& help) const {
  app_->add_flag_callback(names, [&target] { target = true; }, help)->group(heading_);
}

void Arguments::add(std::string& target, const Option& option) const {
  CLI::Option* added = add_text(*app_, option, heading_, [&target, option](const auto& word) {
    if (!option.choices.empty() && std::ranges::count(option.choices, word) == 0) {
      throw UsageError(option.names + " takes one of " + join(option.choices) + ", but got " +
                       quote(word));
    }
    if (word.empty()) throw UsageError(option.names + " must not be empty");
    target = word;
  });
  added->default_str(target);
  if (!option.choices.empty()) added->type_name(join(option.choices, "|"));
}

void Arguments::add(std::vector<std::string>& target, const Option& option) const {
  add_text(*app_, option, heading_, [&target](const auto& word) {
    target.push_back(word);
  })->trigger_on_parse();
}

void Arguments::add(int& target, const Option& option) const {
  add_text(*app_, option, heading_, [&target, option](const auto& word) {
    target = number_in<int>(word, option);
  })->default_str(std::to_string(target));
}

void Arguments::add(std::optional<int>& target, const Option& option) const {
  add_text(*app_, option, heading_,
           [&target, option](const auto& word) { target = number_in<int>(word, option); });
}

void Arguments::add(std::optional<double>& target, const Option& option) const {
  add_text(*app_, option, heading_,
           [&target, option](const auto& word) { target = number_in<double>(word, option); });
}

Parser::Parser(const std::string& description, const std::string& version,
               const std::string& footer)
    : app_(std::make_unique<CLI::App>(description, "tenon")) {
  app_->set_version_flag("--version", version);
  app_->footer(footer);
  app_->require_subcommand(0, 1);
  app_->get_formatter()->enable_footer_formatting(false);
}

Parser::~Parser() = default;

Arguments Parser::add_command(const std::string& name, const std::string& summary,
                              const std::string& footer) {
  return {*app_->add_subcommand(name, summary)->footer(footer)->group("COMMANDS"), "OPTIONS"};
}

std::optional<std::string> Parser::parse(int count, const char* const* words) {
  try {
    app_->parse(count, words);
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (!app_->get_subcommands().empty()) return app_->get_subcommands().front()->get_name();
  std::vector<std::string> names;
  for (const CLI::App* command : app_->get_subcommands({})) names.push_back(command->get_name());
  throw UsageError("give one of the commands " + join(names));
}

}  // namespace tenon::cli
