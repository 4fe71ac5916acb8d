#include "compile/arguments.hpp"

#include "compile/sizes/size_arrays.hpp"
#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "runtime/observe/observers.hpp"

namespace tenon {
namespace {

void sign_elements(const Arrays& given, size_t i, Signature& key) {
  require(i < given.size(), "static input ", i, " is not among the ", given.size(), " inputs");
  std::string bytes(given[i].size() * size_of(given[i].dtype()), '\0');
  given[i].read(bytes.data(), given[i].dtype());
  key.add(std::string_view(bytes));
}

std::bitset<max_rank> axes_named(const OpenAxis& open, size_t input, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (!open.axis) return (1U << rank) - 1;
  require(*open.axis >= -rank && *open.axis < rank, "open_axes: input ", input, " has the shape ",
          shape, ", and so no axis ", *open.axis);
  return 1U << normalize_axis(*open.axis, shape.size());
}

}  // namespace

Arguments::Arguments(const Arrays& given, const CompileOptions& options, bool passes_gradients)
    : arrays(given),
      elements(given.size()),
      settings(active_settings(&options.settings)),
      is_recorded(passes_gradients && is_recording_gradients()) {
  key.add(settings.selection_key());
  for (size_t i = 0; i < given.size(); ++i) {
    require(given[i].defined(), "input ", i, " of a compiled function is undefined");
    key.add(elements.append_from([&] { return readable_elements(given[i]); }).desc);
    if (is_recorded && given[i].requires_grad()) tracked_inputs.push_back(i);
  }
  for (const size_t i : tracked_inputs) key.add(static_cast<int64_t>(i));
  for (const size_t i : options.static_inputs) sign_elements(given, i, key);
  for (const size_t i : options.size_inputs) sign_elements(given, i, key);
}

TracedArguments::TracedArguments(const Arguments& arguments, const CompileOptions& options)
    : arguments_(arguments), roles_(arguments.arrays.size()) {
  for (const OpenAxis& open : options.open_axes) {
    require(open.input < roles_.size(), "open_axes: input ", open.input, " is not among the ",
            roles_.size(), " inputs");
    for (size_t i = open.input; i < (open.and_later ? roles_.size() : open.input + 1); ++i)
      roles_[i].open_axes |= axes_named(open, i, arguments.elements[i].desc.shape);
  }
  for (const size_t i : options.size_inputs) {
    const bool fits = can_hold_sizes(arguments.elements[i].desc);
    roles_[i] = {.is_static = !fits, .holds_sizes = fits};
  }
  for (const size_t i : options.static_inputs) roles_[i] = {.is_static = true};

  Signature key;
  key.add(arguments.settings.selection_key());
  for (size_t i = 0; i < roles_.size(); ++i) {
    const Role& role = roles_[i];
    const Desc& desc = arguments.elements[i].desc;
    key.add(static_cast<int64_t>(role.open_axes.to_ulong()));
    if (role.open_axes.none()) key.add(desc);
    if (role.is_static) sign_elements(arguments.arrays, i, key);
    for (const Size& size : role.holds_sizes ? elements_as_sizes(arguments.arrays[i]) : Sizes{})
      open_sizes_.push_back(size.value());
    if (role.open_axes.none()) continue;
    key.add(static_cast<int64_t>(desc.rank()) << 8 | static_cast<int>(desc.dtype));
    for (size_t axis = 0; axis < desc.rank(); ++axis) {
      if (role.open_axes[axis])
        open_sizes_.push_back(desc.shape[axis]);
      else
        key.add(desc.shape[axis]);
    }
  }
  for (const size_t i : arguments.tracked_inputs) key.add(static_cast<int64_t>(i));
  key_.assign(key.words().begin(), key.words().end());
}

Arrays TracedArguments::placeholders(Graph& graph) const {
  Sizes unknowns;
  for (const int64_t sample : open_sizes_) {
    const Size unknown = graph.sizes().add_input(sample);
    unknowns.push_back(graph.mode().fixes_sizes ? Size(unknown.value()) : unknown);
  }
  auto next = unknowns.begin();
  Arrays inputs;
  for (size_t i = 0; i < roles_.size(); ++i) {
    const Role& role = roles_[i];
    const Desc& desc = arguments_.elements[i].desc;
    Sizes shape = sizes_from(desc.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (role.open_axes[axis]) shape[axis] = *next++;
    }
    inputs.push_back(
        graph.add_input(role.open_axes.none() ? desc : Desc(desc.shape, desc.dtype), shape));
    if (role.holds_sizes) {
      inputs[i] = graph.array_of_sizes({desc.shape, desc.dtype}, {next, next + desc.size()});
      next += desc.size();
    } else if (role.is_static) {
      const Unobserved unobserved;
      inputs[i] = arguments_.arrays[i].copy();
    }
  }
  return inputs;
}

}  // namespace tenon
