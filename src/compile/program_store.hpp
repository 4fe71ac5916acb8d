#pragma once

#include <atomic>
#include <list>

#include "compile/arguments.hpp"
#include "compile/program.hpp"

namespace tenon {

using ProgramPointer = std::shared_ptr<const Program>;

/// The outlines and programs of one function. Every member is safe from many threads at once.
class ProgramStore {
 public:
  /// An outline that holds for a call, and the sizes that it has there.
  struct Fit {
    std::shared_ptr<const Outline> outline;
    Numbers sizes;
  };

  ProgramStore(Compiled::Function traced, CompileOptions chosen);
  ProgramStore(const ProgramStore&) = delete;
  ProgramStore& operator=(const ProgramStore&) = delete;
  ~ProgramStore();

  /// The program that last ran on such arguments, or null.
  ProgramPointer find(const Arguments& arguments);
  /// Traces the function if no outline holds.
  Fit fit(const Arguments& arguments);
  /// The program that writes such outputs, which is bound unless it is there.
  ProgramPointer program_for(const Arguments& arguments, Fit fit, Descs outputs);
  /// The same for row-major outputs.
  ProgramPointer program_for(const Arguments& arguments);

  size_t programs() const;
  /// Whether a call that is given no outputs is recorded, if gradients are.
  bool passes_gradients() const;

  const Compiled::Function function;
  const CompileOptions options;
  std::atomic<size_t> traces = 0;
  const std::shared_ptr<Recordings> recordings = std::make_shared<Recordings>();

 private:
  struct Entry {
    Numbers key;
    ProgramPointer program;
  };

  /// One without open sizes lives only as long as its program.
  struct Known {
    Numbers key;
    std::weak_ptr<const Outline> outline;
    std::shared_ptr<const Outline> kept;
  };

  std::optional<Fit> find_outline(const TracedArguments& arguments);
  std::shared_ptr<const Outline> trace(const TracedArguments& arguments);
  void remember(Entry entry);

  ObjectMutex tracing_;
  int traces_that_read_ = 0;  ///< Both need `tracing_`.
  int traces_with_gradients_ = 0;
  std::list<Entry> entries_;  ///< The most recent first. Both need the programs lock.
  std::list<Known> outlines_;
};

}  // namespace tenon
