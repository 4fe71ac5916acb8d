#include "tenon/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

#include "core/errors.hpp"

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

MappedFile::MappedFile(const std::string& path) {
  const Closer file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status{};
  if (file.descriptor < 0 || ::fstat(file.descriptor, &status) != 0) fail_to("read", path, errno);
  if (S_ISDIR(status.st_mode)) fail_to("read", path, EISDIR);
  require<FileError>(!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode), "cannot read '", path,
                     "': it is a device");

  const size_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
  void* address =
      size == 0 ? MAP_FAILED : ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address != MAP_FAILED) {
    owner_ = std::shared_ptr<void>(address, [size](void* mapped) { ::munmap(mapped, size); });
    bytes_ = {static_cast<const char*>(address), size};
    is_mapped_ = true;
    return;
  }
  if (size > 0 && errno == ENOMEM) fail_to("read", path, ENOMEM);

  // Pipes, empty files and some file systems cannot be mapped.
  const auto copy = std::make_shared<const std::string>(read_to_end(file.descriptor, path));
  owner_ = copy;
  bytes_ = *copy;
}

void MappedFile::release(std::string_view part) const {
  if (!is_mapped_ || part.data() < bytes_.data() || part.end() > bytes_.end()) return;
  // Reading a page draws in its neighbours too, up to about this far.
  constexpr size_t reach = size_t{64} << 10;
  const size_t offset = part.data() - bytes_.data();
  const size_t first = (std::max(offset, reach) - reach) / reach * reach;
  const size_t end = std::min(offset + part.size() + reach, bytes_.size());
  ::madvise(const_cast<char*>(bytes_.data()) + first, end - first, MADV_DONTNEED);
}

}  // namespace tenon
