#include "c_api/boundary.hpp"

#include <array>
#include <cstdio>

using namespace tenon;

namespace {

/// A fixed buffer can report a failed allocation, and outlives the thread's other objects.
thread_local std::array<char, 8192> last_error{};

tenon_status record(tenon_status status, const char* function, const char* message) {
  const int length =
      std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, message);
  if (length < static_cast<int>(last_error.size())) return status;
  // The cut must not split a UTF-8 character.
  size_t end = last_error.size() - sizeof("...");
  while (end > 0 && (last_error[end] & 0xc0) == 0x80) --end;
  std::memcpy(&last_error[end], "...", sizeof("..."));
  return status;
}

}  // namespace

tenon_status c_api::record_failure(const char* function) noexcept {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return record(TENON_INVALID_ARGUMENT, function, error.what());
  } catch (const FileError& error) {
    return record(TENON_FILE_ERROR, function, error.what());
  } catch (const Unsupported& error) {
    return record(TENON_UNSUPPORTED, function, error.what());
  } catch (const OutOfMemory& error) {
    return record(TENON_OUT_OF_MEMORY, function, error.what());
  } catch (const CheckFailure& error) {
    return record(TENON_CHECK_FAILURE, function, error.what());
  } catch (const Cancelled& error) {
    return record(TENON_CANCELLED, function, error.what());
  } catch (const std::bad_alloc&) {
    return record(TENON_OUT_OF_MEMORY, function, "out of memory");
  } catch (const std::exception& error) {
    return record(TENON_OTHER_ERROR, function, error.what());
  } catch (...) {
    return record(TENON_OTHER_ERROR, function, "an unknown exception was thrown");
  }
}

void c_api::refuse_null(const char* argument) {
  throw InvalidArgument("'" + std::string(argument) + "' is null");
}

void c_api::give_text(const std::string& value, char** text) {
  char*& result = *not_null(text, "text");
  result = new char[value.size() + 1];
  std::memcpy(result, value.c_str(), value.size() + 1);
}

const char* tenon_last_error() { return last_error.data(); }

void tenon_string_free(char* text) { delete[] text; }
