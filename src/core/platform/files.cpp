#include "tenon/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <optional>
#include <system_error>
#include <utility>

#include "core/errors.hpp"
#include "core/platform/file_guard.hpp"

namespace tenon {
namespace {

[[noreturn]] void fail_to(const char* verb, const std::string& path, int error) {
  fail<FileError>("cannot ", verb, " '", path, "': ", std::generic_category().message(error));
}

/// The part of `path` up to and with its last slash.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// Where `path` leads, even if nothing is there yet, so that a save keeps a symbolic link.
std::string without_links(std::string path) {
  constexpr int most_links = 40;
  for (int links = 0; links < most_links; ++links) {
    std::string next(PATH_MAX, '\0');
    const ssize_t size = ::readlink(path.c_str(), next.data(), next.size());
    if (size <= 0) break;
    next.resize(size);
    path = next.starts_with('/') ? next : folder_of(path) + next;
  }
  return path;
}

/// Closes a file descriptor.
struct Closer {
  ~Closer() {
    if (descriptor >= 0) ::close(descriptor);
  }

  int descriptor;
};

/// Makes a rename last. The file is in place already, and not every file system can do this.
void sync_folder(const std::string& folder) {
  const Closer opened{::open((folder + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (opened.descriptor >= 0) ::fsync(opened.descriptor);
}

std::string read_to_end(int descriptor, const std::string& path) {
  std::string bytes;
  std::string chunk(size_t{1} << 16, '\0');
  while (const ssize_t count = ::read(descriptor, chunk.data(), chunk.size())) {
    if (count > 0)
      bytes.append(chunk, 0, count);
    else if (errno != EINTR)
      fail_to("read", path, errno);
  }
  return bytes;
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) fail_to("write", path_, ENOENT);
  struct stat old{};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) give_up();
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) give_up();
    return;
  }
  // A rename would replace even a file that is protected against writing.
  if (exists && ::access(path_.c_str(), W_OK) != 0) give_up();

  static std::atomic<uint64_t> attempts = 0;
  target_ = without_links(path_);
  const mode_t mode = exists ? old.st_mode & 0777 : 0666;
  while (descriptor_ < 0) {
    std::string name = text(folder_of(target_), ".tenon-", ::getpid(), "-", attempts++, ".tmp");
    descriptor_ = ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor_ >= 0)
      temporary_ = std::move(name);
    else if (errno != EEXIST)
      give_up();
  }
  if (exists) ::fchmod(descriptor_, mode);
}

AtomicFile::~AtomicFile() { discard(); }

void AtomicFile::discard() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
  temporary_.clear();
}

void AtomicFile::give_up() {
  const int error = errno;
  discard();
  fail_to("write", path_, error);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      give_up();
  }
}

void AtomicFile::commit() {
  const bool replaces = !temporary_.empty();
  if (replaces && ::fsync(descriptor_) != 0) give_up();
  if (::close(std::exchange(descriptor_, -1)) != 0) give_up();
  if (!replaces) return;
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) give_up();
  temporary_.clear();
  sync_folder(folder_of(target_));
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

struct MappedFile::Mapping {
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (address != MAP_FAILED) ::munmap(address, status.st_size);
  }

  std::string path;
  Closer file{-1};
  struct stat status{};
  void* address = MAP_FAILED;
  std::optional<FileGuard> guard;
  mutable std::atomic<bool> was_read = false;
};

MappedFile::MappedFile(const std::string& path) {
  const auto mapping = std::make_shared<Mapping>();
  mapping->path = path;
  Closer& file = mapping->file;
  struct stat& status = mapping->status;
  file.descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file.descriptor < 0 || ::fstat(file.descriptor, &status) != 0) fail_to("read", path, errno);
  if (S_ISDIR(status.st_mode)) fail_to("read", path, EISDIR);
  require<FileError>(!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode), "cannot read '", path,
                     "': it is a device");

  constexpr size_t smallest_mapped = size_t{4} << 20;
  const size_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
  if (size >= smallest_mapped) {
    mapping->address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
    if (mapping->address != MAP_FAILED) {
      mapping->guard.emplace(file.descriptor, status);
      owner_ = mapping;
      mapping_ = mapping.get();
      bytes_ = {static_cast<const char*>(mapping->address), size};
      return;
    }
    if (errno == ENOMEM) fail_to("read", path, ENOMEM);
  }

  // Pipes and some file systems cannot be mapped, and a copy of a small file is safe from writers.
  const auto copy = std::make_shared<const std::string>(read_to_end(file.descriptor, path));
  owner_ = copy;
  bytes_ = *copy;
}

void MappedFile::read(size_t offset, size_t size, void* destination) const {
  require<FileError>(offset <= bytes_.size() && size <= bytes_.size() - offset, size,
                     " bytes at offset ", offset, " do not fit in a file of ", bytes_.size(),
                     " bytes");
  auto* const to = static_cast<char*>(destination);
  if (mapping_ == nullptr) {
    bytes_.copy(to, size, offset);
    return;
  }
  // Parsing has drawn in many pages around each header, which would stay resident.
  if (!mapping_->was_read.exchange(true))
    ::madvise(mapping_->address, bytes_.size(), MADV_DONTNEED);
  // Unlike a read of the mapping, this ends with an error and not a signal if the file has shrunk.
  size_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(mapping_->file.descriptor, to + done, size - done,
                                  static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail_to("read", mapping_->path, errno);
    if (count == 0) break;
    if (count > 0) done += count;
  }
  require<FileError>(done == size && mapping_->guard->is_intact(), "'", mapping_->path,
                     "' was written while it was in use; load it again, and replace such a file by "
                     "renaming another over it");
}

}  // namespace tenon
