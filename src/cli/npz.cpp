#include "cli/npz.hpp"

#include <miniz/miniz.h>

#include <memory>

#include "cli/text.hpp"
#include "tenon/io.hpp"

namespace tenon::cli {

NamedArrays load_npz(const std::string& path) {
  const MappedFile file(path);
  mz_zip_archive zip{};
  const auto check = [&](bool has_worked) {
    if (has_worked) return;
    throw FileError("cannot load " + quote(path) +
                    " as a .npz archive: " + mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  };
  check(mz_zip_reader_init_mem(&zip, file.bytes().data(), file.bytes().size(), 0) != 0);
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> open(&zip, mz_zip_reader_end);

  NamedArrays arrays;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip); ++index) {
    mz_zip_archive_file_stat member;
    check(mz_zip_reader_file_stat(&zip, index, &member) != 0);
    std::string name = member.m_filename;
    size_t size = 0;
    const std::unique_ptr<void, decltype(&mz_free)> bytes(
        mz_zip_reader_extract_to_heap(&zip, index, &size, 0), mz_free);
    check(bytes != nullptr);
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    try {
      arrays[name] = parse_npy({static_cast<const char*>(bytes.get()), size});
    } catch (const FileError& error) {
      throw FileError("cannot load " + quote(name) + " in " + quote(path) + ": " + error.what());
    }
  }
  return arrays;
}

}  // namespace tenon::cli
