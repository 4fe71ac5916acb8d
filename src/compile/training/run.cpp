#include "compile/training/run.hpp"

#include <algorithm>

#include "core/copy.hpp"
#include "core/log.hpp"
#include "core/parallel.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

/// A copy of an array that lies as `desc` says.
NDArray laid_out(const NDArray& array, const Desc& desc) {
  const Elements from = readable_elements(array);
  const NDArray copy = desc.layout.is_blocked() ? allocate(desc)
                                                : make_view(allocate({{desc.span()}, desc.dtype}),
                                                            {desc.shape, desc.layout.strides});
  // The elements of a broadcast share their places.
  std::optional<ThreadGuard> alone;
  if (desc.overlaps_itself()) alone.emplace(1);
  copy_elements(from.desc, from.data, desc, elements_of(copy).data);
  return copy;
}

/// The addresses of a run's inputs and outputs, and what keeps them valid.
struct Addresses {
  void add_input(const Elements& elements) { inputs.push_back(held.emplace_back(elements).data); }
  void add_output(const NDArray& array) {
    outputs.push_back(held.emplace_back(elements_of(array)).data);
  }

  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::vector<Elements> held;
};

/// What the first half of a run has left for the second.
struct Leftovers {
  explicit Leftovers(size_t bytes) : arena(bytes) {}

  bool are_intact() const {
    for (size_t i = 0; i < versions.size(); ++i) {
      if (!storage_of(results[i]).is_unchanged_since(versions[i])) return false;
    }
    return true;
  }

  Arena arena;
  Arrays results;
  std::vector<uint64_t> versions;
};

/// The outputs of a program from `first` on, each with the steps after which none reads or writes
/// it.
std::vector<std::pair<size_t, size_t>> finishing_steps(const Program& program, size_t first) {
  std::vector<std::pair<size_t, size_t>> finished;
  for (size_t i = first; i < program.outputs.size(); ++i)
    finished.emplace_back(program.first_backward, i);
  for (size_t at = program.first_backward; at < program.steps.size(); ++at) {
    const auto touch = [&](const Place& place) {
      const Region& region = program.regions[place.region];
      if (region.kind == Region::Kind::output && region.position >= first)
        finished[region.position - first].first = at + 1;
    };
    const Step& step = program.steps[at];
    std::ranges::for_each(program.operands_of(step), touch);
    std::ranges::for_each(program.outputs_of(step), touch);
    for (const Move& move : program.moves_of(step)) touch(move.to);
  }
  std::ranges::sort(finished);
  return finished;
}

/// What the backward half of one call needs.
struct Tape {
  Tape(ProgramPointer run, const ActiveSettings& chosen, std::shared_ptr<Recordings> all)
      : program(std::move(run)), settings(chosen), recordings(std::move(all)) {}
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape() {
    recordings->held_bytes -= held_bytes;
    if (held_bytes > 0) ++recordings->dropped;
  }

  /// For a call that comes before the first walk.
  void count(size_t caller_inputs) {
    constexpr size_t bytes_per_input = 1024;
    constexpr size_t many_calls = 100;
    held_bytes = bytes_per_input * inputs.size();
    for (const Desc& input : std::span(inputs).first(caller_inputs))
      held_bytes += input.span_bytes();
    recordings->held_bytes += held_bytes;
    if (recordings->dropped < many_calls) return;
    warn_once("recorded calls that grad never passes",
              "a compiled function is recorded for gradients that no one asks for; it runs faster "
              "inside NoGrad");
  }

  ProgramPointer program;
  ActiveSettings settings;
  std::shared_ptr<Recordings> recordings;
  Descs inputs;
  /// Without them, the first half runs again.
  std::unique_ptr<Leftovers> leftovers;
  size_t held_bytes = 0;
};

/// A recorded call. Its inputs are all those of the program's first half.
class RecordedCall final : public ProgramCall {
 public:
  explicit RecordedCall(std::shared_ptr<Tape> tape) : tape_(std::move(tape)) {}
  /// One that `grad` refuses to pass.
  explicit RecordedCall(const std::string& call)
      : name_(std::make_shared<const std::string>(call)) {
    names_ = {*name_, "input...", "result..."};
  }

  const OpNames& names() const override { return names_; }
  std::shared_ptr<Op> clone() const override { return std::make_shared<RecordedCall>(*this); }
  Descs infer(DescSpan /*inputs*/) const override { return {}; }
  bool is_differentiable() const override { return tape_ != nullptr; }

  void pass_back(const GradientArgs& args, Deliver deliver) const override {
    const Program& program = *tape_->program;
    const Training& training = *program.outline->training;
    const ThreadGuard threads(tape_->settings.threads);
    tape_->recordings->is_walked = true;
    Addresses at;
    const auto add_input = [&](const NDArray& array, const Desc& desc) {
      const Elements elements = readable_elements(array);
      at.add_input(elements.desc == desc ? elements : elements_of(laid_out(array, desc)));
    };
    for (size_t i = 0; i < tape_->inputs.size(); ++i) add_input(args.inputs[i], tape_->inputs[i]);
    for (const size_t root : training.roots)
      add_input(args.output_gradients[root], program.outputs[root]);

    std::unique_ptr<Leftovers> left = std::move(tape_->leftovers);
    const bool repeats = !left || !left->are_intact();
    if (repeats) {
      left = nullptr;
      left = std::make_unique<Leftovers>(program.arena_bytes);
      for (size_t i = 0; i < training.result_count; ++i)
        left->results.push_back(allocate(program.outputs[i]));
    }
    for (const NDArray& result : left->results) at.add_output(result);
    at.outputs.resize(program.outputs.size());
    const auto run = [&](size_t begin, size_t end) {
      program.run({begin, end, left->arena}, at.inputs.data(), at.outputs.data(), tape_->settings);
    };
    if (repeats) run(0, program.first_update);

    const size_t first = training.first_gradient();
    Arrays gradients;
    for (size_t i = first; i < program.outputs.size(); ++i)
      at.outputs[i] = elements_of(gradients.emplace_back(allocate(program.outputs[i]))).data;
    size_t done = program.first_backward;
    for (const auto& [steps, output] : finishing_steps(program, first)) {
      if (steps > done) run(std::exchange(done, steps), steps);
      deliver(training.targets[output - first], std::move(gradients[output - first]));
    }
  }

 private:
  void list_fields(Field* /*fields*/) const override {}

  std::shared_ptr<Tape> tape_;
  std::shared_ptr<const std::string> name_;
  OpNames names_{
      .op = "a compiled function", .inputs = "input...", .outputs = "result...", .saved = "input"};
};

/// Makes a node the origin of some of the results.
void attach(const std::shared_ptr<GradientNode>& node, Arrays& results,
            std::span<const size_t> own) {
  std::vector<Output> requests(results.size(), Request::skip);
  for (const size_t result : own) requests[result] = Request::write;
  finish_recording(node, results, requests);
}

/// A step sees only what it computes itself.
void require_independent(const Training& training, const Arrays& inputs) {
  for (size_t i = 0; !training.differentiated.empty() && i < inputs.size(); ++i) {
    const Cut behind = cut_behind(inputs[i]);
    if (!behind) continue;
    for (const size_t source : training.differentiated) {
      const NDArray& parameter = training.sources[source].array;
      require(!behind.contains(inside(parameter).origin), "input ", i, " follows from an array ",
              parameter.shape(),
              " at which the compiled function takes a gradient; compute it inside the function, "
              "or detach it");
    }
  }
}

/// The caller's inputs, the variables, and this run's draws.
Arrays inputs_of(const Training& training, const Arrays& given,
                 const std::vector<Generator*>& generators) {
  Arrays inputs = given;
  for (const Training::Source& source : training.sources) {
    inputs.push_back(source.array);
    if (!source.stream) continue;
    const Generator& generator = *generators[*source.stream];
    Generator ahead(generator.seed(), generator.draws() + source.draw);
    inputs.back() = draw_key(ahead);
  }
  return inputs;
}

}  // namespace

void run_training(const ProgramStore& store, const ProgramPointer& program,
                  const Arguments& arguments, Arrays& results) {
  const Training& training = *program->outline->training;
  require_independent(training, arguments.arrays);
  const auto tape = std::make_shared<Tape>(
      program, program->outline->demands.applied_to(arguments.settings), store.recordings);
  const ThreadGuard threads(tape->settings.threads);
  std::vector<Generator*> generators;
  for (const Training::Stream& stream : training.streams)
    generators.push_back(*stream.generator.lock());
  Arrays inputs = inputs_of(training, arguments.arrays, generators);

  Addresses at;
  for (const NDArray& result : results) at.add_output(result);
  Arrays updated;
  for (const size_t input : training.updated) {
    at.add_output(updated.emplace_back(inputs[input]));
    if (training.roots.empty()) continue;
    require<Unsupported>(!inputs[input].requires_grad(),
                         "a function that overwrites a trained array must call grad itself, or be "
                         "called inside NoGrad");
    // The backward half reads the old value.
    inputs[input] = laid_out(inputs[input], desc_of(inputs[input]));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    at.add_input(i < arguments.elements.size() ? arguments.elements[i] : elements_of(inputs[i]));
    if (!training.roots.empty()) tape->inputs.push_back(at.held.back().desc);
  }
  const auto node =
      training.roots.empty() ? nullptr : begin_recording(RecordedCall(tape), inputs, {});

  auto left = std::make_unique<Leftovers>(program->arena_bytes);
  program->run({0, program->first_backward, left->arena}, at.inputs.data(), at.outputs.data(),
               tape->settings);
  for (const NDArray& array : updated) storage_of(array).touch();
  for (size_t i = 0; i < generators.size(); ++i)
    *generators[i] =
        Generator(generators[i]->seed(), generators[i]->draws() + training.streams[i].draws);

  for (const Training::Blocked& blocked : training.blocked)
    attach(begin_recording(RecordedCall(blocked.call), inputs, {}), results, {&blocked.result, 1});
  if (!node) return;
  attach(node, results, training.roots);
  // A program that never asks for these gradients should not have its results hold an arena each.
  if (!store.recordings->is_walked) return tape->count(training.caller_inputs);
  for (const NDArray& result : results) {
    left->results.push_back(result.detach());
    left->versions.push_back(storage_of(result).remembered_version());
  }
  tape->leftovers = std::move(left);
}

}  // namespace tenon
