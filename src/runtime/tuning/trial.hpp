#pragma once

#include <map>
#include <optional>

#include "core/buffer.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon::tuning {

/// Says that the calls planned on this thread are steps of a program with so many bytes of weights.
class InProgram {
 public:
  explicit InProgram(size_t weight_bytes);
  InProgram(const InProgram&) = delete;
  InProgram& operator=(const InProgram&) = delete;
  ~InProgram();

 private:
  std::optional<size_t> previous_;
};

/// Runs plans for one call on made-up arrays, with the caches as a real run would find them.
class Trial {
 public:
  /// A plan with its weights packed and its memory allocated.
  struct Entrant {
    Plan plan;
    /// Per input: its form for the kernel, where that is not the array itself.
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
    /// Per output: the way into the default's layout, on which later calls were to count.
    std::vector<Conversion> deliveries;
    Buffer scratch;
  };

  /// `standard` is the default plan, whose results are kept for comparison.
  explicit Trial(const Plan& standard);

  Entrant enter(Plan plan);
  /// Whether it gives the default's results, up to rounding.
  bool agrees(const Entrant& entrant) const;
  /// The seconds of one run, with the scans and conversions that it needs every time.
  double time(const Entrant& entrant) const;

 private:
  bool is_packed_once(const Plan& plan, size_t input) const;
  /// The input whose memory a program would give to the first output.
  std::optional<size_t> overwritten_input(const Entrant& entrant) const;
  void set_caches(const Entrant& entrant) const;
  void run(const Entrant& entrant) const;
  std::vector<float> results_of(const Entrant& entrant) const;

  Call call_;
  bool in_program_;
  bool weights_change_;
  std::vector<Buffer> inputs_;
  std::vector<bool> is_weight_;
  std::vector<Buffer> outputs_;
  /// By input and format, for as long as an entrant holds them.
  std::map<std::pair<size_t, Form>, std::weak_ptr<std::byte>> packed_;
  /// Stands for all that is read between two uses of the weights.
  Buffer other_weights_;
  size_t other_weight_bytes_ = 0;
  std::vector<float> expected_;
};

}  // namespace tenon::tuning
