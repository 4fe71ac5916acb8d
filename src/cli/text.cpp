#include "cli/text.hpp"

#include <algorithm>
#include <cstdio>

#include "text/utf8.hpp"

namespace tenon::cli {
namespace {

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

template <class... Values>
std::string formatted(const char* format, Values... values) {
  std::string text(std::snprintf(nullptr, 0, format, values...), '\0');
  std::snprintf(text.data(), text.size() + 1, format, values...);
  return text;
}

std::string escaped(std::string_view text, bool keeps_line_ends) {
  std::string result;
  while (!text.empty()) {
    const size_t length = keeps_line_ends && text[0] == '\n' ? 1 : printable_prefix(text);
    if (length > 0)
      result += text.substr(0, length);
    else
      result += formatted("\\x%02x", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

size_t width_of(const std::string& text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, false); }

std::string printable_lines(std::string_view text) { return escaped(text, true); }

std::string quote(std::string_view name) { return "'" + printable(name) + "'"; }

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

bool has_extension(const std::string& path, std::string_view extension) {
  return lower_case(path).ends_with(extension);
}

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string joined;
  for (const std::string& item : items) joined.append(item).append(separator);
  return joined.substr(0, joined.size() - std::min(joined.size(), separator.size()));
}

std::string fixed(double value, int decimals) { return formatted("%.*f", decimals, value); }

std::string general(double value) { return formatted("%.4g", value); }

std::string duration_text(double seconds) { return fixed(seconds * 1e3, 3) + " ms"; }

std::string bytes_text(size_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " B";
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? fixed(kibibytes, 1) + " KiB" : fixed(kibibytes / 1024, 1) + " MiB";
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(alignment_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (std::vector<std::string> row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i].insert(alignment_[i] == 'l' ? row[i].size() : 0, widths[i] - width_of(row[i]), ' ');
    }
    const std::string line = join(row, "  ");
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace tenon::cli
