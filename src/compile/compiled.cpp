#include <algorithm>
#include <list>
#include <set>

#include "compile/arena.hpp"
#include "compile/passes.hpp"
#include "compile/program.hpp"
#include "core/inline_vector.hpp"
#include "core/locks.hpp"
#include "runtime/dispatch/execute.hpp"
#include "runtime/dispatch/signature.hpp"
#include "runtime/observe/observers.hpp"
#include "runtime/tuning/choices.hpp"
#include "tenon/autograd.hpp"
#include "tenon/cancel.hpp"
#include "tenon/compile.hpp"

namespace tenon {
namespace {

using ProgramPointer = std::shared_ptr<const Program>;
using Words = std::span<const int64_t>;

/// One call's inputs as they lie, and the key of the program that takes them.
struct Arguments {
  Arguments(const Arrays& given, const CompileOptions& options)
      : arrays(given), elements(given.size()), settings(active_settings(&options.settings)) {
    key.add(settings.selection_key());
    for (size_t i = 0; i < given.size(); ++i) {
      require(given[i].defined(), "input ", i, " of a compiled function is undefined");
      key.add(elements.append_from([&] { return readable_elements(given[i]); }).desc);
    }
    for (const size_t i : options.static_inputs) {
      require(i < given.size(), "static input ", i, " is not among the ", given.size(), " inputs");
      std::string bytes(given[i].size() * size_of(given[i].dtype()), '\0');
      given[i].read(bytes.data(), given[i].dtype());
      key.add(std::string_view(bytes));
    }
  }

  const Arrays& arrays;
  InlineVector<Elements> elements;
  ActiveSettings settings;
  Signature key;
};

/// Whether a program may write an output where it lies.
bool takes_directly(const NDArray& array, std::span<const Elements> inputs,
                    std::span<const Elements> earlier, const Program& program) {
  const Elements output = elements_of(array);
  const auto overlaps = [&](const Elements& other) { return overlap(output, other); };
  const auto is_output = [&](const Watch& watch) { return watch.storage == inside(array).storage; };
  return output.desc.is_row_major() && std::ranges::none_of(inputs, overlaps) &&
         std::ranges::none_of(earlier, overlaps) &&
         std::ranges::none_of(program.watches, is_output);
}

void require_outputs(const Arrays& given, const Descs& wanted) {
  require(given.empty() || given.size() == wanted.size(), "the compiled function has ",
          wanted.size(), " results, but was given ", given.size(), " outputs");
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].defined()) continue;
    require(given[i].shape() == wanted[i].shape && given[i].dtype() == wanted[i].dtype, "output ",
            i, " must be ", to_string(wanted[i]), ", but the given array is ", given[i].dtype(),
            given[i].shape());
    require_writable(given[i]);
  }
}

/// Each input enters as if it were cut off from a leaf of its own. The cuts of the results then
/// tell which inputs and captured arrays a gradient would reach, with `detach` and NoGrad
/// respected.
std::vector<Dependence> trace_into(Graph& graph, const Compiled::Function& function,
                                   const Arrays& inputs) {
  std::vector<std::shared_ptr<GradientNode>> leaves;
  for (const NDArray& input : inputs) {
    leaves.push_back(make_leaf());
    if (is_floating(input.dtype())) inside(input).cut = Cut({leaves.back()});
  }
  const TracerScope tracing(&graph);
  const Recording recording;
  const Arrays results = function(inputs);
  graph.set_outputs(results);
  std::vector<Dependence> dependences;
  for (const NDArray& result : results) {
    Dependence& dependence = dependences.emplace_back(Dependence{{}, cut_behind(result)});
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (dependence.captured.contains(leaves[i])) dependence.inputs.push_back(i);
    }
  }
  leaves.clear();
  for (Dependence& dependence : dependences) dependence.captured.prune();
  return dependences;
}

/// Empty if none has any.
std::vector<Cut> cuts_of_results(const std::vector<Dependence>& dependences, const Arrays& inputs) {
  std::vector<Cut> cuts;
  for (size_t i = 0; is_recording_gradients() && i < dependences.size(); ++i) {
    Cut cut = dependences[i].captured;
    for (const size_t input : dependences[i].inputs) cut.join(cut_behind(inputs[input]));
    if (!cut) continue;
    cuts.resize(dependences.size());
    cuts[i] = std::move(cut);
  }
  return cuts;
}

}  // namespace

struct Compiled::State {
  struct Entry {
    bool is_current() const { return generation == tuning::generation() && program->is_current(); }

    std::vector<int64_t> key;
    uint64_t generation;  ///< Of the tuning choices, before the program was built.
    ProgramPointer program;
  };

  State(Function traced, CompileOptions chosen)
      : function(std::move(traced)), options(std::move(chosen)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { Arena::release_idle(); }

  ProgramPointer find(Words key) {
    const Lock lock(Guarded::programs);
    const auto found = std::ranges::find_if(
        entries, [&](const Entry& entry) { return std::ranges::equal(entry.key, key); });
    if (found == entries.end() || !found->is_current()) return nullptr;
    entries.splice(entries.begin(), entries, found);
    return found->program;
  }

  ProgramPointer build(const Arguments& arguments) {
    // The settings that made the key, whatever another thread has configured since.
    const ActiveSettings& keyed = arguments.settings;
    const Scope chosen(options.settings);
    const Scope scope({.backend = keyed.backend,
                       .threads = keyed.threads,
                       .winograd = keyed.winograd,
                       .precision = keyed.precision});
    const NoGrad no_grad;
    Graph graph(constants);
    Arrays inputs;
    for (size_t i = 0; i < arguments.arrays.size(); ++i) {
      inputs.push_back(graph.add_input(arguments.elements[i].desc));
    }
    for (const size_t i : options.static_inputs) {
      const Unobserved unobserved;
      inputs[i] = arguments.arrays[i].copy();
    }
    const size_t trace = traces++;
    std::vector<Dependence> dependences = trace_into(graph, function, inputs);
    CompileOptions strictest = options;
    strictest.exact_nan |= graph.demands().exact_nan;
    strictest.fuse &= graph.demands().fuse;
    optimize(graph, strictest);
    Program program = lower(graph, strictest);
    program.dependences = std::move(dependences);
    program.demands = graph.demands();
    program.trace = trace;
    assign_memory(program);
    program.watches = graph.take_watches();
    return std::make_shared<const Program>(std::move(program));
  }

  ProgramPointer program_for(const Arguments& arguments) {
    const Words key = arguments.key.words();
    if (ProgramPointer program = find(key)) return program;
    const Lock compiling(Guarded::compilation);
    if (ProgramPointer program = find(key)) return program;
    constants.prune();
    std::list<Entry> changed = {{{key.begin(), key.end()}, tuning::generation(), build(arguments)}};
    const ProgramPointer program = changed.front().program;

    // Those that go are freed after unlocking, and only now that the new one shares their weights.
    const Lock lock(Guarded::programs);
    entries.splice(entries.begin(), changed);
    size_t kept = 1;
    for (auto entry = std::next(entries.begin()); entry != entries.end();) {
      const auto current = entry++;
      if (kept < options.max_programs && current->is_current())
        ++kept;
      else
        changed.splice(changed.end(), entries, current);
    }
    return program;
  }

  const Function function;
  const CompileOptions options;
  size_t traces = 0;         ///< Needs the compilation lock.
  ConstantTable constants;   ///< Needs the compilation lock.
  std::list<Entry> entries;  ///< The most recent first. Needs the programs lock.
};

Compiled::Compiled(Function function, CompileOptions options) {
  require(static_cast<bool>(function), "compile: the function is empty");
  require(options.max_programs >= 1, "compile: max_programs must be at least 1");
  validate(options.settings);
  state_ = std::make_shared<State>(std::move(function), std::move(options));
}

Arrays Compiled::run(const Arrays& inputs, const Arrays& outputs) const {
  if (Tracer* const tracer = current_tracer()) {
    require<Unsupported>(outputs.empty(),
                         "inside a compiled function, another cannot be given outputs");
    ++state_->traces;
    return static_cast<Graph*>(tracer)->trace_inner([&] { return state_->function(inputs); },
                                                    state_->options);
  }
  throw_if_cancelled();
  const Arguments arguments(inputs, state_->options);
  const ProgramPointer program = state_->program_for(arguments);
  require_outputs(outputs, program->outputs);

  const std::vector<Cut> cuts = cuts_of_results(program->dependences, inputs);
  const size_t count = program->outputs.size();
  Arrays results(count);
  InlineVector<Elements> written(count);
  InlineVector<void*> destinations(count);
  for (size_t i = 0; i < count; ++i) {
    const bool is_direct = i < outputs.size() && outputs[i].defined() &&
                           takes_directly(outputs[i], arguments.elements, written, *program);
    results[i] = is_direct ? outputs[i] : allocate(program->outputs[i]);
    if (is_direct) storage_of(results[i]).touch();
    destinations.push_back(written.push_back(elements_of(results[i])).data);
  }
  InlineVector<const void*> sources(inputs.size());
  for (const Elements& input : arguments.elements) sources.push_back(input.data);
  program->run(sources.data(), destinations.data(),
               program->demands.applied_to(arguments.settings));

  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined() || results[i].shares_storage(outputs[i])) continue;
    const NDArray computed = std::exchange(results[i], outputs[i]);
    results[i].copy_from(computed);
  }
  for (size_t i = 0; i < count; ++i) {
    const Cut cut = cuts.empty() ? Cut() : cuts[i];
    if (i < outputs.size() && outputs[i].defined())
      note_written_cut(results[i], cut, false);
    else
      inside(results[i]).cut = cut;
  }
  return results;
}

ProgramInfo Compiled::prepare(const Arrays& inputs) const {
  const TracerScope untraced(nullptr);
  const ProgramPointer program = state_->program_for({inputs, state_->options});
  const Arena arena(program->arena_bytes);
  ProgramInfo info{
      .steps = program->steps.size(), .arena_bytes = program->arena_bytes, .trace = program->trace};
  for (const Desc& output : program->outputs) info.outputs.push_back({output.shape, output.dtype});
  std::set<const std::byte*> counted;
  for (const Region& region : program->regions) {
    if (region.fixed && counted.insert(region.fixed.get()).second)
      info.weight_bytes += region.bytes;
  }
  return info;
}

std::string Compiled::graphviz(const Arrays& inputs) const {
  const TracerScope untraced(nullptr);
  return state_->program_for({inputs, state_->options})->graphviz();
}

size_t Compiled::programs() const {
  const Lock lock(Guarded::programs);
  return state_->entries.size();
}

Compiled compile(Compiled::Function function, CompileOptions options) {
  return {std::move(function), std::move(options)};
}

Compiled compile(std::function<NDArray(const Arrays& inputs)> function, CompileOptions options) {
  require(static_cast<bool>(function), "compile: the function is empty");
  return {[single = std::move(function)](const Arrays& inputs) { return Arrays{single(inputs)}; },
          std::move(options)};
}

}  // namespace tenon
