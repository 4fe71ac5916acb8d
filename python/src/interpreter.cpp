#include "src/interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "tenon/settings.hpp"

namespace tenon::python {
namespace {

std::atomic<int> unlocked_calls = 0;
thread_local PyThreadState* suspended = nullptr;

void unlock() {
  ++unlocked_calls;
  suspended = PyEval_SaveThread();
}

bool relock() {
  if (suspended == nullptr) return false;
  --unlocked_calls;
  enter_python([] { PyEval_RestoreThread(std::exchange(suspended, nullptr)); });
  return true;
}

struct Release {
  void* pointer;
  void (*function)(void*);
  Release* next;
};

std::atomic<Release*> postponed = nullptr;

void postpone(void* pointer, void (*function)(void*)) {
  auto* const release = new Release{pointer, function, postponed.load()};
  while (!postponed.compare_exchange_weak(release->next, release)) continue;
}

void release_postponed() {
  if (postponed.load(std::memory_order_relaxed) == nullptr) return;
  for (Release* next = postponed.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Release> release(next);
    next = release->next;
    release->function(release->pointer);
  }
}

/// Static objects, oneDNN's among them, must not be destroyed under a daemon thread's kernel. Nor
/// can the exit wait for that thread, which may need a lock that a sleeping one holds.
void skip_destructors_if_busy(int status, void* /*unused*/) {
  if (unlocked_calls == 0) return;
  std::fflush(nullptr);
  _exit(status);
}

std::atomic<uint64_t> main_thread = 0;

/// Runs Python's signal handlers now and then. That takes the interpreter's lock, for which a busy
/// thread makes it wait, so it gives no more than a hundredth of the time to that.
class SignalWatch {
 public:
  bool operator()() {
    constexpr double shortest_pause = 0.05;
    constexpr double longest_pause = 1;
    const double start = now();
    if (next_ == 0) next_ = start + 2 * shortest_pause;
    if (start < next_) return false;
    {
      const Locked locked;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    next_ = now() + std::clamp(100 * (now() - start), shortest_pause, longest_pause);
    return false;
  }

 private:
  static double now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  }

  double next_ = 0;
};

bool holds_interpreter() {
#if defined(Py_LIMITED_API)
  // From Python 3.12 on, a thread sees no state while it is without the lock.
  return PyThreadState_GetDict() != nullptr;
#else
  return PyGILState_Check() != 0;
#endif
}

void after_interpreter() {
  set_log_handler({});
  // Registered this late, it precedes every destructor.
  on_exit(skip_destructors_if_busy, nullptr);
}

}  // namespace

Unlocked::Unlocked() {
  if (PyThread_get_thread_ident() == main_thread) signals_.emplace(SignalWatch());
  unlock();
}

Unlocked::~Unlocked() {
  relock();
  release_postponed();
}

Locked::Locked() : was_unlocked_(relock()), state_(PyGILState_Ensure()) {}

Locked::~Locked() {
  PyGILState_Release(state_);
  if (was_unlocked_) unlock();
}

std::shared_ptr<void> make_owner(void* pointer, void (*release)(void*)) {
  return {pointer, [release](void* owned) {
            if (Py_IsInitialized() != 0 && holds_interpreter())
              release(owned);
            else
              postpone(owned, release);
          }};
}

std::shared_ptr<void> make_owner(nb::handle object) {
  return make_owner(object.inc_ref().ptr(), [](void* owned) {
    enter_python([&] { Py_DecRef(static_cast<PyObject*>(owned)); });
  });
}

void sleep_for_good() {
  for (;;) pause();
}

nb::object call_python(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  enter_python([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::handle import_name(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_(module), name).release();
}

void watch_exit() {
  Py_AtExit(after_interpreter);
  main_thread = nb::cast<uint64_t>(import_name("threading", "main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] {
    unlocked_calls = 0;
    main_thread = PyThread_get_thread_ident();
  });
}

}  // namespace tenon::python
