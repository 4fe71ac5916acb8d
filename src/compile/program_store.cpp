#include "compile/program_store.hpp"

#include <algorithm>

#include "compile/arena.hpp"
#include "compile/tracing.hpp"
#include "core/log.hpp"
#include "runtime/observe/observers.hpp"
#include "tenon/autograd.hpp"

namespace tenon {
namespace {

/// Sizes of 0 and 1 need outlines of their own, however few programs are kept.
constexpr size_t least_outlines = 8;
/// Programs that are quick to bind again may take this much together, beyond the first few.
constexpr size_t most_program_bytes = size_t{2} << 20;
constexpr size_t least_programs = 4;
constexpr int many_traces = 24;
/// A program that keeps results and never calls `grad` must not run out of memory for their sake.
constexpr size_t most_unwalked_bytes = size_t{128} << 20;

/// The settings that made a call's key, whatever another thread has configured since.
struct KeyedSettings {
  KeyedSettings(const Settings& own, const ActiveSettings& keyed)
      : chosen(own),
        scope({.backend = keyed.backend,
               .threads = keyed.threads,
               .winograd = keyed.winograd,
               .precision = keyed.precision}) {}

  Scope chosen;
  Scope scope;
  NoGrad no_grad;
};

/// Moves the items that `stays` refuses from `list` to the end of `gone`.
template <class Item, class Stays>
void sift(std::list<Item>& list, std::list<Item>& gone, const Stays& stays) {
  for (auto item = list.begin(); item != list.end();) {
    const auto current = item++;
    if (!stays(*current)) gone.splice(gone.end(), list, current);
  }
}

}  // namespace

ProgramStore::ProgramStore(Compiled::Function traced, CompileOptions chosen)
    : function(std::move(traced)), options(std::move(chosen)) {}

ProgramStore::~ProgramStore() { Arena::release_idle(); }

ProgramPointer ProgramStore::find(const Arguments& arguments) {
  const std::span<const int64_t> key = arguments.key.words();
  const Lock lock(Guarded::programs);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return std::ranges::equal(entry.key, key) &&
           entry.program->outline->suits(arguments.is_recorded);
  });
  if (found == entries_.end() || !found->program->outline->is_current()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->program;
}

std::optional<ProgramStore::Fit> ProgramStore::find_outline(const TracedArguments& arguments) {
  std::vector<std::shared_ptr<const Outline>> candidates;
  {
    const Lock lock(Guarded::programs);
    for (const Known& known : outlines_) {
      if (known.key == arguments.key()) candidates.push_back(known.outline.lock());
    }
  }
  for (std::shared_ptr<const Outline>& outline : candidates) {
    if (!outline || !outline->suits(arguments.call().is_recorded) || !outline->is_current())
      continue;
    if (std::optional<Numbers> sizes = outline->sizes.run(arguments.open_sizes()))
      return Fit{std::move(outline), std::move(*sizes)};
  }
  return std::nullopt;
}

std::shared_ptr<const Outline> ProgramStore::trace(const TracedArguments& arguments) {
  const std::shared_ptr<const Outline> outline = make_outline(function, options, arguments, traces);
  const std::optional<std::string>& reader = outline->size_reader;
  if (outline->training && outline->training->has_gradients) {
    if (++traces_with_gradients_ == many_traces) {
      warn_once("a function that trains is traced often",
                "a compiled function that trains is traced afresh for each new shape, and after "
                "each write to a "
                "captured array that requires no gradients; pad to a few shapes, and pass such "
                "arrays as inputs");
    }
  } else if (reader && ++traces_that_read_ == least_outlines) {
    const std::string warning =
        text(reader->empty() ? "a compiled function" : text("'", *reader, "'"),
             " reads an open size as a number, so each new value is traced and optimised afresh");
    warn_once(warning, warning);
  }
  return outline;
}

ProgramStore::Fit ProgramStore::fit(const Arguments& arguments) {
  const double start = steady_seconds();
  const TracedArguments traced(arguments, options);
  if (std::optional<Fit> known = find_outline(traced)) {
    report_preparation("bind", 0, steady_seconds() - start);
    return std::move(*known);
  }
  const ObjectLock tracing(tracing_);
  if (std::optional<Fit> known = find_outline(traced)) return std::move(*known);
  const KeyedSettings settings(options.settings, arguments.settings);
  const std::shared_ptr<const Outline> outline = trace(traced);
  std::optional<Numbers> sizes = outline->sizes.run(traced.open_sizes());
  require<Error>(sizes.has_value(), "a trace does not hold for the sizes that it was made with");
  std::list<Known> added = {
      {traced.key(), outline, traced.open_sizes().empty() ? nullptr : outline}};
  report_preparation("optimise", 1, steady_seconds() - start);
  const Lock lock(Guarded::programs);
  outlines_.splice(outlines_.begin(), added);
  return {outline, std::move(*sizes)};
}

ProgramPointer ProgramStore::program_for(const Arguments& arguments, Fit fit, Descs outputs) {
  const double start = steady_seconds();
  const std::shared_ptr<const Outline> outline = std::move(fit.outline);
  const SharedLock binding(Guarded::compilation);
  const KeyedSettings settings(options.settings, arguments.settings);
  auto program = std::make_shared<const Program>(bind_outline(
      outline, std::move(fit.sizes), arguments.elements, std::move(outputs), active_settings()));
  remember({{arguments.key.words().begin(), arguments.key.words().end()}, program});
  report_preparation("bind", 1, steady_seconds() - start);
  return program;
}

ProgramPointer ProgramStore::program_for(const Arguments& arguments) {
  if (ProgramPointer program = find(arguments)) return program;
  const Fit found = fit(arguments);
  return program_for(arguments, found, found.outline->output_descs(found.sizes));
}

// Those that go are freed after unlocking, and only now that the new one shares their weights.
void ProgramStore::remember(Entry entry) {
  std::list<Entry> entries = {std::move(entry)};
  std::list<Known> outlines;
  const Entry& added = entries.front();
  const Outline* const used = added.program->outline.get();
  const Lock lock(Guarded::programs);
  const auto own =
      std::ranges::find(outlines_, used, [](const Known& known) { return known.kept.get(); });
  if (own != outlines_.end()) outlines_.splice(outlines_.begin(), outlines_, own);
  size_t kept = 0;
  sift(outlines_, outlines, [&](const Known& known) {
    if (!known.kept) return !known.outline.expired();
    return known.kept->is_current() && ++kept <= std::max(options.max_programs, least_outlines);
  });

  entries_.splice(entries_.begin(), entries);
  size_t bytes = 0;
  kept = 0;
  sift(entries_, entries, [&](const Entry& old) {
    const Program& program = *old.program;
    const bool is_replaced =
        old.key == added.key && program.outline->is_for_recording == used->is_for_recording;
    if (&old != &added && (is_replaced || !program.outline->is_current())) return false;
    if (!program.sizes.empty()) bytes += program.held.bytes();
    const bool fits = program.sizes.empty() || bytes <= most_program_bytes || kept < least_programs;
    return fits && ++kept <= options.max_programs;
  });
}

bool ProgramStore::passes_gradients() const {
  return options.pass_gradients.value_or(recordings->is_walked ||
                                         recordings->held_bytes < most_unwalked_bytes);
}

size_t ProgramStore::programs() const {
  const Lock lock(Guarded::programs);
  return entries_.size();
}

}  // namespace tenon
