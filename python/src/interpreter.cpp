#include "src/interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "tenon/settings.hpp"

namespace tenon::python {
namespace {

// The interpreter's lock guards these two. Once it is exiting, calls keep the lock, so that the
// libraries' static objects are never destroyed under a running kernel.
bool exiting = false;
int unlocked_calls = 0;

thread_local PyThreadState* suspended = nullptr;

void unlock() {
  if (exiting) return;
  ++unlocked_calls;
  suspended = PyEval_SaveThread();
}

bool relock() {
  if (suspended == nullptr) return false;
  PyEval_RestoreThread(std::exchange(suspended, nullptr));
  --unlocked_calls;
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

void prepare_exit() {
  exiting = true;
  while (unlocked_calls > 0) {
    const nb::gil_scoped_release release;
    usleep(1000);
  }
  set_log_handler({});
}

}  // namespace

Unlocked::Unlocked() { unlock(); }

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
            if (Py_IsInitialized() != 0 && PyGILState_Check() != 0)
              release(owned);
            else
              postpone(owned, release);
          }};
}

std::shared_ptr<void> make_owner(nb::handle object) {
  return make_owner(object.inc_ref().ptr(),
                    [](void* owned) { Py_DecRef(static_cast<PyObject*>(owned)); });
}

nb::object call_python(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  try {
    result = PyObject_CallObject(function.ptr(), arguments.ptr());
  } catch (...) {
    // Only pthread_exit unwinds out of C. Going on would run destructors without the lock.
    for (;;) pause();
  }
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::handle import_name(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_(module), name).release();
}

void watch_exit() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(prepare_exit));
  pthread_atfork(nullptr, nullptr, [] { unlocked_calls = 0; });
}

}  // namespace tenon::python
