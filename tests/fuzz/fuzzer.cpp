// libFuzzer's entry points: fuzzer --target=NAME [CORPUS_FOLDER | FILE...] [-OPTION...]

#include <cstdlib>
#include <filesystem>
#include <new>
#include <span>

#include "fuzz/target.hpp"
#include "tenon/files.hpp"
#include "tenon/settings.hpp"

namespace {

using tenon::fuzz::Target;

const Target* chosen = nullptr;

void write_seeds(const std::filesystem::path& folder) {
  int count = 0;
  for (const std::string& seed : chosen->seeds()) {
    tenon::write_file(folder / ("seed_" + std::to_string(count++)), seed);
  }
}

}  // namespace

// AddressSanitizer's own operator new ends the process where this one throws, as a user's would.
void* operator new(size_t bytes) {
  void* const memory = std::malloc(bytes > 0 ? bytes : 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const std::span words(*arguments, *count);
  constexpr std::string_view flag = "--target=";
  tenon::fuzz::demand(words.size() > 1 && std::string_view(words[1]).starts_with(flag),
                      "the first argument must be --target=NAME");
  chosen = &tenon::fuzz::targets().at(words[1] + flag.size());
  tenon::set_num_threads(1);
  tenon::set_log_handler([](std::string_view /*line*/) {});
  if (words.size() > 2 && std::filesystem::is_directory(words[2])) write_seeds(words[2]);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  tenon::fuzz::Random random(seed);
  if (random() % 3 == 0) return LLVMFuzzerMutate(data, size, max_size);
  char* const bytes = reinterpret_cast<char*>(data);
  const std::string changed = chosen->mutate({bytes, size}, random);
  if (changed == std::string_view(bytes, size)) return LLVMFuzzerMutate(data, size, max_size);
  return changed.copy(bytes, max_size);
}
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
