#pragma once

// oneDNN makes static objects whenever it first needs them, and `exit` destroys those before any
// older static object of the host, whose destructor may still call Tenon. So a handler is kept
// newer than all of oneDNN's, and once it has run, other kernels take the calls.

namespace tenon {

/// Whether `exit` has come as far as oneDNN's static objects.
bool is_onednn_gone();

/// Lives across any call that may make oneDNN create a static object.
class ExitWatch {
 public:
  ExitWatch() = default;
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch();
};

}  // namespace tenon
