#include "support/temporary_folder.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

namespace tenon::testing {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() : path_(fs::temp_directory_path() / "tenon-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TemporaryFolder::operator/(std::string_view name) const {
  return fs::path(path_) / name;
}

std::string TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  std::string file = *this / name;
  fs::create_directories(fs::path(file).parent_path());
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush)) {
    throw std::runtime_error("cannot write " + file);
  }
  return file;
}

std::string TemporaryFolder::read(std::string_view name) const {
  std::ifstream stream(*this / name, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot read " + *this / name);
  return {std::istreambuf_iterator<char>(stream), {}};
}

}  // namespace tenon::testing
