#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

/// `text` with each control character, and each byte that is not UTF-8, spelled as in "\x1b".
/// Names come from models, and must not steer a terminal.
std::string printable(std::string_view text);
/// As `printable`, but line ends stay.
std::string printable_lines(std::string_view text);
/// A printable name between apostrophes.
std::string quote(std::string_view name);

/// With its ASCII letters in lower case.
std::string lower_case(std::string text);
/// Whether the path ends in `extension`, such as ".npy", in letters of either case.
bool has_extension(const std::string& path, std::string_view extension);

/// Without the spaces at its ends.
std::string_view trimmed(std::string_view text);
/// The parts between any of the separators; none for an empty text.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

std::string fixed(double value, int decimals);
/// Four significant digits.
std::string general(double value);
/// As in "12.345 ms".
std::string duration_text(double seconds);
/// As in "97.5 MiB".
std::string bytes_text(size_t bytes);

/// The number that is the whole of `text`, if it is one.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// Rows of cells in aligned columns. Cells are made printable.
class Table {
 public:
  /// `alignment` has an 'l' or an 'r' for each column.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> cells);
  std::string text() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tenon::cli
