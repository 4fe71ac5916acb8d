// The threads on which Tenon and its copy of oneDNN run.
//
// An OpenMP team is as slow as its slowest member, and its members spin while they wait. With
// another process on one of the cores, each region then costs a time slice. Here instead:
//
// - A region's parts are offered, not assigned. The caller does its own, and then each that no
//   worker has begun. That is safe with barriers too, since no part passes one before all begin.
// - The caller spins only for a worker that is on a CPU. Otherwise it sleeps, and frees its own.
// - An idle worker yields to anything else that wants its CPU.
//
// The parts are the same whoever runs them, so results do not depend on the load.

#include <omp.h>
#include <pthread.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "core/platform/float_mode.hpp"
#include "threads/entry_points.hpp"
#include "threads/waiting.hpp"

namespace tenon::threads {
namespace {

constexpr int most_threads = 1024;

/// Most gaps between the regions of a run are shorter than this.
constexpr int64_t brief = 20'000;
/// Between the looks that a waiting thread takes at the scheduler, which each cost a system call.
constexpr int64_t glance = 2'000;

/// How long an idle worker stays awake: long enough to bridge the gaps between eager calls, since
/// waking it takes some 50 microseconds.
int64_t linger() {
  static const int64_t duration = [] {
    const char* policy = std::getenv("OMP_WAIT_POLICY");
    return policy != nullptr && strcasecmp(policy, "passive") == 0 ? 0 : 2'000'000;
  }();
  return duration;
}

/// Waits for a while without keeping the CPU from others, and tells whether `is_done` holds.
template <class Predicate>
bool wait_politely(const Predicate& is_done) {
  if (linger() == 0) return is_done();
  if (spin(brief, is_done)) return true;
  for (const int64_t end = now() + linger(); now() < end;) {
    sched_yield();
    if (spin(glance, is_done)) return true;
  }
  return false;
}

class Barrier {
 public:
  void wait(uint32_t parts) {
    const uint32_t round = round_;
    if (++arrived_ == parts) {
      arrived_ = 0;
      ++round_;
      if (sleepers_ > 0) wake_all(round_);
    } else if (!wait_politely([&] { return round_ != round; })) {
      ++sleepers_;
      while (round_ == round) sleep_while(round_, round);
      --sleepers_;
    }
  }

 private:
  Word arrived_ = 0;
  Word round_ = 0;
  Word sleepers_ = 0;
};

struct Part {
  void (*body)(void*) = nullptr;
  void* data = nullptr;
  Barrier* barrier = nullptr;
  int index = 0;
  int count = 1;
};

class Team;

struct Rehearsal {
  int64_t (*log)[3] = nullptr;
  int64_t capacity = 0;
  int64_t parts = 0;
};

struct ThreadState {
  const Part* part = nullptr;  ///< The innermost that is running.
  int depth = 0;               ///< The running parts that have siblings.
  int max_threads = 1;
  Team* team = nullptr;
  Rehearsal rehearsal = {};
};

constinit thread_local ThreadState self;

void run(const Part& part) {
  ThreadState& state = self;
  const Part* const outer = std::exchange(state.part, &part);
  state.depth += part.count > 1;
  part.body(part.data);
  state.depth -= part.count > 1;
  state.part = outer;
}

void rehearse(Part part) {
  for (Rehearsal& rehearsal = self.rehearsal; part.index < part.count; ++part.index) {
    const int64_t start = now();
    run(part);
    if (rehearsal.parts++ >= rehearsal.capacity) continue;
    std::ranges::copy(std::array{int64_t{part.index}, start, now()},
                      rehearsal.log[rehearsal.parts - 1]);
  }
}

/// A new thread may use the CPUs of the one that starts it. Under OMP_PROC_BIND, OpenMP has bound
/// that to just one of its places.
void spread_over_places(pthread_t thread) {
  std::array<cpu_set_t, 8> cpus{};
  std::array<int, sizeof(cpus) * CHAR_BIT> ids{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    omp_get_place_proc_ids(place, ids.data());
    for (int i = 0; i < omp_get_place_num_procs(place); ++i)
      CPU_SET_S(ids[i], sizeof(cpus), cpus.data());
  }
  if (omp_get_num_places() > 0) pthread_setaffinity_np(thread, sizeof(cpus), cpus.data());
}

/// One thread, and the cache line through which its team's caller hands it work.
class alignas(64) Worker {
 public:
  /// Null if the system refuses a thread.
  static std::unique_ptr<Worker> start() {
    std::unique_ptr<Worker> worker(new (std::nothrow) Worker);
    if (!worker) return nullptr;
    // The host's signals are for the host's threads. A fault's goes to the thread that causes it.
    sigset_t blocked;
    sigset_t original;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, own);
    pthread_sigmask(SIG_BLOCK, &blocked, &original);
    const int error = pthread_create(&worker->thread_, nullptr, serve, worker.get());
    pthread_sigmask(SIG_SETMASK, &original, nullptr);
    if (error != 0) return nullptr;
    spread_over_places(worker->thread_);
    pthread_getcpuclockid(worker->thread_, &worker->clock_);
    return worker;
  }

  void stop() {
    if (state_.exchange(stopped) == asleep) wake_all(state_);
    pthread_join(thread_, nullptr);
  }

  void offer(const Part& part, uint64_t float_mode) {
    part_ = part;
    float_mode_ = float_mode;
    if (state_.exchange(offered) == asleep) wake_all(state_);
  }

  /// Takes the offer back, unless the worker has begun.
  bool withdraw() { return state_ == offered && change(offered, idle); }

  void await() {
    const auto is_done = [&] { return state_ <= asleep; };
    if (spin(brief, is_done)) return;
    for (int64_t used = now(clock_); linger() > 0;) {
      if (spin(brief, is_done)) return;
      if (const int64_t before = std::exchange(used, now(clock_)); used - before < brief / 2) break;
    }
    if (!change(running, awaited)) return;
    while (state_ == awaited) sleep_while(state_, awaited);
  }

 private:
  enum State : uint8_t { idle, asleep, offered, running, awaited, stopped };

  bool change(uint32_t from, State to) { return state_.compare_exchange_strong(from, to); }

  static void* serve(void* pointer) {
    Worker& worker = *static_cast<Worker*>(pointer);
    Word& state = worker.state_;
    pthread_setname_np(pthread_self(), "tenon");
    while (state != stopped) {
      if (!wait_politely([&] { return state != idle; }) && worker.change(idle, asleep)) {
        while (state == asleep) sleep_while(state, asleep);
      }
      if (!worker.change(offered, running)) continue;
      set_float_mode(worker.float_mode_);
      run(worker.part_);
      if (state.exchange(idle) == awaited) wake_all(state);
    }
    return nullptr;
  }

  Word state_ = idle;
  clockid_t clock_ = 0;
  Part part_;
  uint64_t float_mode_ = 0;
  pthread_t thread_ = 0;
};

/// The workers of one calling thread, which end with it.
class Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    for (int i = 1; i < size_; ++i) workers_[i]->stop();
  }

  /// Counts the caller too.
  bool grow_to(int size) {
    while (size_ < std::min(size, most_threads) && (workers_[size_] = Worker::start())) ++size_;
    return size_ >= size;
  }

  void run_region(Part part) {
    grow_to(part.count);
    const int staffed = std::min(part.count, size_);
    const uint64_t mode = float_mode();
    part.barrier = &barrier_;
    for (part.index = 1; part.index < staffed; ++part.index)
      workers_[part.index]->offer(part, mode);
    part.index = 0;
    run(part);
    for (part.index = part.count - 1; part.index > 0; --part.index) {
      if (part.index >= staffed || workers_[part.index]->withdraw()) run(part);
    }
    for (int i = 1; i < staffed; ++i) workers_[i]->await();
  }

 private:
  int size_ = 1;
  alignas(64) Barrier barrier_;
  std::array<std::unique_ptr<Worker>, most_threads> workers_;
};

pthread_key_t team_key;

/// A key, unlike a thread_local object, is not destroyed at exit, where calls must still work.
[[gnu::constructor]] void watch_threads() {
  pthread_key_create(&team_key, [](void* /*team*/) { delete std::exchange(self.team, nullptr); });
  // A forked child has none of its parent's workers.
  pthread_atfork(nullptr, nullptr, [] { self.team = nullptr; });
}

/// Null if there is no memory for one.
Team* own_team() {
  if (self.team == nullptr) {
    self.team = new (std::nothrow) Team;
    pthread_setspecific(team_key, self.team);
  }
  return self.team;
}

}  // namespace
}  // namespace tenon::threads

using namespace tenon::threads;

void tenon_GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned /*flags*/) {
  const int asked = threads == 0 ? self.max_threads : static_cast<int>(threads);
  Part part{.body = body, .data = data, .count = self.depth > 0 ? 1 : asked};
  if (part.count > 1 && self.rehearsal.log != nullptr) return rehearse(part);
  if (Team* const team = part.count > 1 ? own_team() : nullptr) return team->run_region(part);
  for (; part.index < part.count; ++part.index) run(part);
}

void tenon_GOMP_barrier() {
  if (tenon_omp_get_num_threads() > 1) self.part->barrier->wait(self.part->count);
}

int tenon_omp_get_max_threads() { return self.max_threads; }

int tenon_omp_get_num_threads() { return self.part != nullptr ? self.part->count : 1; }

int tenon_omp_get_thread_num() { return self.part != nullptr ? self.part->index : 0; }

int tenon_omp_in_parallel() { return self.depth > 0; }

void tenon_omp_set_num_threads(int threads) { self.max_threads = std::max(threads, 1); }

bool tenon_start_threads(int threads) {
  return threads <= 1 || (own_team() != nullptr && own_team()->grow_to(threads));
}

bool tenon_parts_take_turns() {
  return tenon_omp_get_num_threads() > 1 && self.part->barrier == nullptr;
}

int64_t tenon_rehearse(int64_t (*log)[3], int64_t capacity) {
  return std::exchange(self.rehearsal, {log, capacity}).parts;
}
