#include "core/errors.hpp"

#include <array>
#include <charconv>
#include <new>

namespace tenon {

Piece::Piece(const char* value) : text(value) {}
Piece::Piece(std::string_view value) : text(value) {}
Piece::Piece(const std::string& value) : text(value) {}
Piece::Piece(const Dims& value) : text(to_string(value)) {}
Piece::Piece(DType value) : text(to_string(value)) {}
Piece::~Piece() = default;

Piece::Piece(double value) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  text.assign(
      first, std::to_chars(first, first + digits.size(), value, std::chars_format::general, 9).ptr);
}

std::string join_pieces(std::initializer_list<Piece> pieces) {
  std::string joined;
  for (const Piece& piece : pieces) joined += piece.text;
  return joined;
}

std::string listed(const std::vector<std::string>& items, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) joined += separator;
    joined += items[i];
  }
  return joined;
}

void rethrow_within(std::string_view context) {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    fail<InvalidArgument>(context, ": ", error.what());
  } catch (const FileError& error) {
    fail<FileError>(context, ": ", error.what());
  } catch (const Unsupported& error) {
    fail<Unsupported>(context, ": ", error.what());
  } catch (const OutOfMemory& error) {
    fail<OutOfMemory>(context, ": ", error.what());
  } catch (const CheckFailure& error) {
    fail<CheckFailure>(context, ": ", error.what());
  } catch (const Cancelled& error) {
    fail<Cancelled>(context, ": ", error.what());
  } catch (const Error& error) {
    fail<Error>(context, ": ", error.what());
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>(context, ": out of memory");
  }
}

}  // namespace tenon
