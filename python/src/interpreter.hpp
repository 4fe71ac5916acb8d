#pragma once

#include <nanobind/nanobind.h>

#include <memory>

// Sharing a process with the interpreter: its lock, its objects' lifetimes and its exit.

namespace tenon::python {

namespace nb = nanobind;

/// Lets other Python threads run for as long as it lives.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();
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

/// Calls a Python function. A daemon thread that the interpreter ends meanwhile sleeps for good.
nb::object call_python(nb::handle function, const nb::tuple& arguments);

/// A name from one of the package's modules, as a reference that is never given back.
nb::handle import_name(const char* module, const char* name);

/// Has the interpreter's exit wait for the calls that daemon threads are in.
void watch_exit();

}  // namespace tenon::python
