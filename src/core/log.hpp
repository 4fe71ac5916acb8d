#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// Writes a line to the user's handler, or to standard error.
void log_line(std::string_view line);

/// Logs a warning, unless one with this `topic` was logged before.
void warn_once(const std::string& topic, std::string_view warning);

}  // namespace tenon
