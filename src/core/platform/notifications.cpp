#include "core/platform/notifications.hpp"

#include <pthread.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <new>
#include <string>

namespace tenon {
namespace {

constexpr size_t most_files = 1024;

/// One file. Those who open the same one share it, as inotify gives them the same watch.
struct WatchSlot {
  int watch = 0;
  uint32_t users = 0;
  Tally tally;
};

/// A user has few inotify queues, so a process and those that it forks have one between them.
/// Each report reaches only one of them, which therefore counts it in memory that all share.
struct Board {
  /// Taken last, and by several processes, so it is none of the locks that `fork` takes.
  pthread_mutex_t mutex{};
  int queue = -1;
  uint32_t losses = 0;
  std::array<WatchSlot, most_files> slots;
};

/// How often this process has forked, or its parent before it.
constinit std::atomic<uint64_t> fork_count = 0;

Board* create_board() {
  void* const memory =
      ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  auto* const board = new (memory) Board;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (pthread_mutex_init(&board->mutex, &attributes) == 0) {
    board->queue = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  }
  pthread_mutexattr_destroy(&attributes);
  if (board->queue >= 0) return board;
  ::munmap(memory, sizeof(Board));
  return nullptr;
}

/// Null if there can be none. It is never destroyed.
Board* shared_board() {
  static Board* const board = [] {
    pthread_atfork([] { ++fork_count; }, [] { ++fork_count; }, [] { ++fork_count; });
    return create_board();
  }();
  return board;
}

/// Holds the board.
class Visit {
 public:
  Visit() {
    if (pthread_mutex_lock(&board.mutex) == EOWNERDEAD) {
      ++board.losses;
      pthread_mutex_consistent(&board.mutex);
    }
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { pthread_mutex_unlock(&board.mutex); }

  /// Only for one who has a watch: a host that closes all descriptors may have reused the queue's.
  void count_reports() const {
    // A report on a file carries no name, so all have one size.
    inotify_event event{};
    while (::read(board.queue, &event, sizeof event) == sizeof event) count(event);
  }

  /// The slot of a watch, or with 0 a free one; null if there is none.
  WatchSlot* find(int watch) const {
    auto* const found = std::ranges::find(board.slots, watch, &WatchSlot::watch);
    return found == board.slots.end() ? nullptr : found;
  }

  Board& board = *shared_board();

 private:
  void count(const inotify_event& event) const {
    if ((event.mask & IN_Q_OVERFLOW) != 0) ++board.losses;
    WatchSlot* const slot = find(event.wd);
    if (slot == nullptr) return;
    if ((event.mask & IN_MODIFY) != 0) ++slot->tally.writes;
    if ((event.mask & (IN_ATTRIB | IN_MOVE_SELF)) != 0) ++slot->tally.relabellings;
  }
};

}  // namespace

std::unique_ptr<Notifications> Notifications::of(int descriptor) {
  if (shared_board() == nullptr) return nullptr;
  // The file's own path may lead to another by now.
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  const Visit visit;
  const int watch =
      ::inotify_add_watch(visit.board.queue, path.c_str(), IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF);
  if (watch < 0) return nullptr;
  WatchSlot* slot = visit.find(watch);
  if (slot == nullptr) slot = visit.find(0);
  if (slot == nullptr) {
    ::inotify_rm_watch(visit.board.queue, watch);
    return nullptr;
  }
  slot->watch = watch;
  ++slot->users;
  return std::make_unique<Notifications>(slot - visit.board.slots.data(), fork_count);
}

Notifications::~Notifications() {
  // Another process may have a copy of this object, and never say when it is done.
  if (forks_ != fork_count) return;
  const Visit visit;
  WatchSlot& slot = visit.board.slots[slot_];
  if (--slot.users > 0) return;
  ::inotify_rm_watch(visit.board.queue, slot.watch);
  slot = {};
}

Tally Notifications::tally() const {
  const Visit visit;
  visit.count_reports();
  Tally tally = visit.board.slots[slot_].tally;
  tally.losses = visit.board.losses;
  return tally;
}

}  // namespace tenon
