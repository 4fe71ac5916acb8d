#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>

#include "tenon/cancel.hpp"

// Sharing a process with the interpreter: its lock, its objects' lifetimes and its exit.

namespace tenon::python {

namespace nb = nanobind;

/// Lets other Python threads run for as long as it lives. On the main thread, a long run still
/// calls the signal handlers between its steps, and ends with what they raise.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  std::optional<CancelScope> signals_;
};

/// Holds the interpreter's lock for as long as it lives, for a callback from the library.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked();

 private:
  bool was_unlocked_;
  PyGILState_STATE state_;
};

/// An owner that any thread may drop at any time. `release` runs with the interpreter's lock: at
/// once if the thread has it, else when a call next ends. So no one waits for that lock while
/// holding one of the library's.
std::shared_ptr<void> make_owner(void* pointer, void (*release)(void*));

/// Such an owner of a Python object.
std::shared_ptr<void> make_owner(nb::handle object);

[[noreturn]] void sleep_for_good();

/// Runs C code that may wait for the interpreter's lock. An exiting interpreter ends a daemon
/// thread there by unwinding it, which would run destructors without the lock; so it sleeps
/// instead.
template <class Function>
void enter_python(const Function& function) {
  try {
    function();
  } catch (...) {
    sleep_for_good();
  }
}

/// Calls a Python function.
nb::object call_python(nb::handle function, const nb::tuple& arguments);

/// A name from one of the package's modules, as a reference that is never given back.
nb::handle import_name(const char* module, const char* name);

/// Makes exit and fork safe while other threads are in calls.
void watch_exit();

}  // namespace tenon::python
