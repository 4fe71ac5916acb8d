#include <algorithm>
#include <set>

#include "compile/program_store.hpp"
#include "compile/training/run.hpp"
#include "core/growth.hpp"
#include "runtime/dispatch/execute.hpp"
#include "tenon/cancel.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

/// Whether a program may write an output where it lies.
bool takes_directly(const NDArray& array, std::span<const Elements> inputs,
                    std::span<const Elements> earlier, const Outline& outline) {
  const Elements output = elements_of(array);
  const auto overlaps = [&](const Elements& other) { return overlap(output, other); };
  const auto is_output = [&](const Watch& watch) { return watch.storage == inside(array).storage; };
  return output.desc.is_row_major() && std::ranges::none_of(inputs, overlaps) &&
         std::ranges::none_of(earlier, overlaps) &&
         std::ranges::none_of(outline.watches, is_output);
}

void require_outputs(const Arrays& given, DescSpan wanted) {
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

/// Empty if none has any.
std::vector<Cut> cuts_of_results(const Outline& outline, const Arrays& inputs) {
  const std::vector<Dependence>& dependences = outline.dependences;
  const bool is_recorded = outline.training && outline.training->is_recorded();
  std::vector<Cut> cuts;
  for (size_t i = 0; is_recording_gradients() && i < dependences.size(); ++i) {
    Cut cut = dependences[i].captured;
    for (const size_t input : dependences[i].inputs) {
      const NDArray& array = inputs[input];
      cut.join(is_recorded && !has_lost_its_origin(array) ? cut_on(array) : cut_behind(array));
    }
    if (!cut) continue;
    cuts.resize(dependences.size());
    cuts[i] = std::move(cut);
  }
  return cuts;
}

/// The arrays that one run writes: the caller's where it can, and else new ones.
struct Results {
  Results(const Outline& outline, DescSpan descs, const Arguments& arguments, const Arrays& given)
      : arrays(descs.size()), written(descs.size()), sources(arguments.elements.size()) {
    for (const Elements& input : arguments.elements) sources.push_back(input.data);
    auto cache = outline.caches.begin();
    for (size_t i = 0; i < descs.size(); ++i) {
      const bool is_given = i < given.size() && given[i].defined();
      const bool grows = cache != outline.caches.end() && cache->output == i;
      if (is_given && !outline.training &&
          takes_directly(given[i], arguments.elements, written, outline)) {
        arrays[i] = given[i];
        storage_of(given[i]).touch();
      } else if (grows && !is_given) {
        arrays[i] = allocate_after(arguments.elements[cache->input], descs[i].shape, cache->axis,
                                   sources[cache->input]);
      } else {
        arrays[i] = allocate(grows ? Desc(descs[i].shape, descs[i].dtype) : descs[i]);
      }
      if (grows) ++cache;
      written.append_from([&] { return elements_of(arrays[i]); });
    }
  }

  /// Caches may lie otherwise than they did for the same inputs before.
  bool suit(const Program& program) const {
    return std::ranges::all_of(program.outline->caches, [&](const Outline::Cache& cache) {
      return written[cache.output].desc == program.outputs[cache.output];
    });
  }

  Arrays arrays;
  InlineVector<Elements> written;
  /// Where the run reads each input.
  InlineVector<const void*> sources;
};

}  // namespace

struct Compiled::State : ProgramStore {
  using ProgramStore::ProgramStore;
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
  const Arguments arguments(
      inputs, state_->options,
      std::ranges::none_of(outputs, &NDArray::defined) && state_->passes_gradients());
  ProgramPointer program = state_->find(arguments);
  ProgramStore::Fit fit = program ? ProgramStore::Fit{program->outline} : state_->fit(arguments);
  const Outline& outline = *fit.outline;
  Descs descs = program ? Descs{} : outline.output_descs(fit.sizes);
  const DescSpan own = DescSpan(program ? program->outputs : descs).first(outline.result_count());
  require_outputs(outputs, own);

  const std::vector<Cut> cuts = cuts_of_results(outline, inputs);
  Results made(outline, own, arguments, outputs);
  if (!program || !made.suit(*program)) {
    if (program) std::tie(fit.sizes, descs) = std::tie(program->sizes, program->outputs);
    for (const Outline::Cache& cache : outline.caches)
      descs[cache.output] = made.written[cache.output].desc;
    program = state_->program_for(arguments, fit, std::move(descs));
  }
  const size_t count = made.arrays.size();
  if (outline.training) {
    run_training(*state_, program, arguments, made.arrays);
  } else {
    InlineVector<void*> destinations(count);
    for (const Elements& output : made.written) destinations.push_back(output.data);
    program->run(made.sources.data(), destinations.data(),
                 outline.demands.applied_to(arguments.settings));
  }

  Arrays results = std::move(made.arrays);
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
  const ProgramPointer program =
      state_->program_for({inputs, state_->options, state_->passes_gradients()});
  const Arena arena(program->arena_bytes);
  ProgramInfo info{.steps = program->steps.size(),
                   .arena_bytes = program->arena_bytes,
                   .trace = program->outline->trace};
  for (const Desc& output : DescSpan(program->outputs).first(program->outline->result_count()))
    info.outputs.push_back({output.shape, output.dtype});
  std::set<size_t> counted;
  for (const Region& region : program->regions) {
    if (region.kind == Region::Kind::fixed && counted.insert(region.position).second)
      info.weight_bytes += region.bytes;
  }
  return info;
}

std::string Compiled::graphviz(const Arrays& inputs) const {
  const TracerScope untraced(nullptr);
  return state_->program_for({inputs, state_->options, state_->passes_gradients()})->graphviz();
}

size_t Compiled::programs() const { return state_->programs(); }

NDArray lend_in_place(const NDArray& result) {
  if (is_traced(result)) return result;
  const Elements elements = elements_of(result);
  const Buffer window = window_on(elements);
  if (!window) return result;
  return borrow(window.get(), result.shape(), result.dtype(),
                {.strides = elements.desc.layout.strides, .owner = window});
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
