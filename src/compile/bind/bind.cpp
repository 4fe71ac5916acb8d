#include <algorithm>

#include "compile/bind/kernels.hpp"
#include "compile/sizes/size_arrays.hpp"
#include "core/inline_vector.hpp"
#include "core/parallel.hpp"
#include "ops/views.hpp"
#include "runtime/tuning/trial.hpp"
#include "tenon/cancel.hpp"

namespace tenon {
namespace {

/// Turns the nodes of an outline into steps.
class Binder {
 public:
  using Id = Outline::Id;

  Binder(Program& program, const ActiveSettings& settings)
      : program_(program),
        outline_(*program.outline),
        binding_(program),
        kernels_(binding_, settings),
        homes_(outline_.values.size()),
        views_(outline_.calls.size()) {
    program.steps.reserve(outline_.nodes.size());
    program.regions.reserve(outline_.values.size() + 2 * outline_.constants.size());
    program.places.reserve(2 * outline_.operands.size() + 3 * outline_.nodes.size());
  }

  void run(std::span<const Elements> inputs) {
    std::vector<Place> outputs;
    placement_ = place_values(binding_, outputs);
    for (Id i = 0; i < inputs.size(); ++i) add_input(i, binding_.intern(inputs[i].desc));
    const std::span<const Place> all = outputs;
    if (outline_.training) add_later_inputs(*outline_.training);
    add_nodes(0, outline_.first_update, all.first(outline_.result_count()), 0);
    program_.first_update = program_.first_backward = program_.steps.size();
    if (const std::optional<Training>& training = outline_.training) {
      add_updates(*training, all.subspan(training->result_count, training->updated.size()));
      program_.first_backward = program_.steps.size();
      add_nodes(outline_.first_backward, static_cast<Id>(outline_.nodes.size()),
                all.subspan(training->first_gradient()), training->first_gradient());
    }
    pack_largest_first();
    // No one asks about outliers after the last kernel that minds them.
    for (size_t i = program_.steps.size(); i > 0 && !program_.steps[i - 1].is_guarded; --i)
      program_.steps[i - 1].is_entrance = false;
    assign_memory(binding_);
    program_.held = ProgramBytes(kernels_.own_bytes() + bytes_in(program_.descs) +
                                 bytes_in(program_.regions) + bytes_in(program_.steps) +
                                 bytes_in(program_.places) + bytes_in(program_.moves));
  }

 private:
  /// What a view makes of an array with the description `base`.
  struct KnownView {
    Id base;
    Id desc;  ///< 0 if strides cannot express it.
    size_t offset;
  };

  /// A constant that an input of a step is yet to be given.
  struct Unpacked {
    Id node;
    Id region;
    Id constant;
    const BoundPlan* bound;
    Id input;
  };

  /// Where a node reads and should write.
  struct Operands {
    Operands(Binder& binder, const Outline::Node& node)
        : call(node.call),
          places(node.input_count),
          wanted(node.output_count),
          targets(&binder.placement_[node.first_output], node.output_count) {
      for (const Id input : binder.outline_.inputs_of(node))
        places.push_back(binder.home_of(input));
      for (Id i = 0; i < node.output_count; ++i)
        wanted.push_back(binder.outline_.values[node.first_output + i].is_used);
    }

    StepQuery query() const { return {call, places, targets, wanted}; }

    Id call;
    InlineVector<Place, 16> places;
    InlineVector<bool> wanted;
    std::span<const Place> targets;
  };

  template <class Work>
  void on_behalf_of(Id node, const Work& work) const {
    throw_if_cancelled();
    try {
      work();
    } catch (...) {
      if (outline_.notes[node].label.name.empty()) throw;
      rethrow_within(outline_.notes[node].label.name);
    }
  }

  void add_input(Id input, Id desc) {
    homes_[input + 1] = binding_.add_region({Region::Kind::input, binding_.is_open(input + 1),
                                             input, binding_.measures(desc).span_bytes},
                                            desc);
  }

  void add_later_inputs(const Training& training) {
    auto input = static_cast<Id>(training.caller_inputs);
    for (const Training::Source& source : training.sources)
      add_input(input++, binding_.intern(desc_of(source.array)));
    for (size_t i = 0; i < training.roots.size(); ++i, ++input)
      add_input(input, binding_.plain_of(input + 1));
  }

  void add_node(Id index) {
    on_behalf_of(node_ = index, [&] { add(outline_.nodes[index]); });
    node_ = Step::no_node;
  }

  /// Adds some nodes, and delivers the outputs from `first_output` on to these places.
  void add_nodes(Id begin, Id end, std::span<const Place> outputs, size_t first_output) {
    const std::span<const Id> values(outline_.outputs.data() + first_output, outputs.size());
    // A result that is a view is copied out at once, or it would hold all that it is a part of.
    std::vector<size_t> result_of(homes_.size(), outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) result_of[values[i]] = i;
    std::vector<bool> is_delivered(outputs.size());
    for (Id index = begin; index < end; ++index) {
      add_node(index);
      const Outline::Node& node = outline_.nodes[index];
      if (outline_.calls[node.call].role != Outline::Call::Role::view) continue;
      if (const size_t i = result_of[node.first_output]; i < outputs.size()) {
        deliver(node.first_output, outputs[i]);
        is_delivered[i] = true;
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_delivered[i]) deliver(values[i], outputs[i]);
    }
  }

  /// Writes the variables. The place of each is the memory of an input too.
  void add_updates(const Training& training, std::span<const Place> places) {
    const std::span<const Id> values(outline_.outputs.data() + training.result_count,
                                     places.size());
    std::unordered_map<size_t, Id> new_values;  // By input.
    for (size_t i = 0; i < values.size(); ++i) new_values[training.updated[i]] = values[i];
    const auto keep_safe = [&](Id value) {
      const Place home = home_of(value);
      const Region region = program_.regions[home.region];
      if (region.kind != Region::Kind::input || !new_values.contains(region.position)) return;
      const Place safe = binding_.add_temporary(binding_.plain_of(value), region.varies);
      if (binding_.measures(safe.desc).element_bytes > 0) copy(home, safe);
      homes_[value] = safe;
    };
    // The backward half may run without these steps, so it must use nothing that they make.
    const std::vector<Place> homes = homes_;
    const auto conversions = conversions_;

    const std::span<const Outline::Node> nodes(outline_.nodes.data() + outline_.first_update,
                                               outline_.first_backward - outline_.first_update);
    for (const Outline::Node& node : nodes) {
      for (const Id operand : outline_.inputs_of(node)) {
        const auto own = new_values.find(operand - size_t{1});
        if (own == new_values.end() || own->second - node.first_output >= node.output_count)
          keep_safe(operand);
      }
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (!nodes.empty() && values[i] >= nodes[0].first_output &&
          outline_.values[values[i]].kind == Outline::Value::Kind::computed) {
        placement_[values[i]] = places[i];
      } else {
        keep_safe(values[i]);
      }
    }
    for (Id index = outline_.first_update; index < outline_.first_backward; ++index) {
      const Outline::Node& node = outline_.nodes[index];
      if (!works_in_place(node, new_values))
        std::fill_n(&placement_[node.first_output], node.output_count, Place{});
      add_node(index);
    }
    for (size_t i = 0; i < values.size(); ++i) deliver(values[i], places[i]);
    homes_ = homes;
    conversions_ = conversions;
  }

  /// Whether a node's kernel may write each variable while it reads the old value.
  bool works_in_place(const Outline::Node& node, const std::unordered_map<size_t, Id>& new_values) {
    const Operands operands(*this, node);
    const BoundPlan& bound = kernels_.find(operands.query());
    for (size_t i = 0; i < node.input_count; ++i) {
      const Region& region = program_.regions[operands.places[i].region];
      if (region.kind != Region::Kind::input || !new_values.contains(region.position)) continue;
      const Id output = new_values.at(region.position) - node.first_output;
      if (!bound.inputs[i].converts && bound.outputs[output].converted == 0 &&
          std::ranges::count(bound.plan->kernel.outputs[output].in_place, i) == 0) {
        return false;
      }
    }
    return true;
  }

  /// A weight is in memory twice while it is packed, which should not come on top of all the
  /// others.
  void pack_largest_first() {
    const auto bytes = [&](const Unpacked& each) { return program_.regions[each.region].bytes; };
    std::ranges::stable_sort(unpacked_, std::greater(), bytes);
    for (const Unpacked& each : unpacked_) {
      on_behalf_of(each.node, [&] {
        program_.regions[each.region].position =
            reinterpret_cast<uintptr_t>(kernels_.prepared(each.constant, *each.bound, each.input));
      });
    }
  }

  Place add_fixed(const void* address, size_t bytes, Id desc) {
    return binding_.add_region(
        {Region::Kind::fixed, false, reinterpret_cast<uintptr_t>(address), bytes}, desc);
  }

  Place hold(const NDArray& array) {
    Elements elements = elements_of(array);
    program_.buffers.push_back(std::move(elements.buffer));
    return add_fixed(elements.data, 0, binding_.intern(elements.desc));
  }

  /// Where a value can be read.
  Place home_of(Id id) {
    if (id == 0 || homes_[id].region != 0) return homes_[id];
    const Outline::Value& value = outline_.values[id];
    const Id desc = binding_.plain_of(id);
    if (value.kind == Outline::Value::Kind::constant)
      return homes_[id] = binding_.add_region({Region::Kind::recipe, false, value.source}, desc);
    if (value.kind == Outline::Value::Kind::exposed)
      return homes_[id] = hold(outline_.exposed[value.source]);
    Numbers elements;
    for (const Id position : outline_.numbers[value.source])
      elements.push_back(program_.sizes[position]);
    return homes_[id] = hold(array_of(binding_.desc(desc), elements));
  }

  /// The number of the constant that an operand is, if it is one.
  std::optional<Id> recipe_at(const Place& operand) const {
    const Region& region = program_.regions[operand.region];
    return region.kind == Region::Kind::recipe ? std::optional<Id>(region.position) : std::nullopt;
  }

  void add(const Outline::Node& node) {
    const Outline::Call::Role role = outline_.calls[node.call].role;
    if (role == Outline::Call::Role::view) return add_view(node);
    if (role == Outline::Call::Role::join) return join(node);

    Step& step = add_step(Operands(*this, node).query(), outline_.calls[node.call].is_open);
    step.is_entrance = node.is_entrance;
    std::ranges::copy(program_.results_of(step), &homes_[node.first_output]);
  }

  void join(const Outline::Node& node) {
    const Place whole = homes_[node.first_output] = placement_[node.first_output];
    const std::vector<Place> places = places_of_parts(binding_, node, whole);
    for (size_t i = 0; i < places.size(); ++i) {
      Step* const copy = deliver(outline_.inputs_of(node)[i], places[i]);
      if (copy == nullptr || i > 0) continue;
      const Place& from = program_.operands_of(*copy)[0];
      copy->carries_over = program_.regions[from.region].kind == Region::Kind::input &&
                           program_.regions[whole.region].kind == Region::Kind::output &&
                           binding_.desc(from.desc) == binding_.desc(places[0].desc);
    }
  }

  KnownView view_of(Id call, Id base) {
    for (const KnownView& known : views_[call]) {
      if (known.base == base) return known;
    }
    const Desc& desc = binding_.desc(base);
    const std::optional<View> view =
        desc.layout.is_blocked() ? std::nullopt
                                 : kernels_.op_of(call).view({desc.shape, desc.layout.strides});
    if (!view) return views_[call].emplace_back(KnownView{base, 0, 0});
    const size_t offset = view->offset * size_of(desc.dtype);
    const Id id = binding_.intern({view->shape, desc.dtype, {view->strides}});
    return views_[call].emplace_back(KnownView{base, id, offset});
  }

  /// A view costs no step, unless the layout at hand cannot express it.
  void add_view(const Outline::Node& node) {
    const Id source = outline_.inputs_of(node)[0];
    const Outline::Call& call = outline_.calls[node.call];
    Place base = home_of(source);
    if (const std::optional<Id> constant = recipe_at(base))
      base =
          add_fixed(kernels_.plain(*constant), binding_.measures(base.desc).span_bytes, base.desc);
    if (view_of(node.call, base.desc).desc == 0) {
      // Copy into the order that gives the result its best layout, if there is one.
      const Desc best = binding_.desc(binding_.best_of(node.first_output));
      Desc desc(binding_.desc(base.desc).shape, best.dtype);
      const std::optional<View> order =
          call.op->is(Reshape::names) ? View{best.shape, best.layout.strides}.reshaped(desc.shape)
                                      : std::nullopt;
      if (order) desc.layout.strides = order->strides;
      const Place copied = binding_.add_temporary(binding_.intern(desc), call.is_open);
      copy(base, copied);
      base = copied;
    }
    program_.regions[base.region].varies |= call.is_open;
    const KnownView view = view_of(node.call, base.desc);
    homes_[node.first_output] = {base.region, view.desc, base.offset + view.offset};
  }

  /// Makes sure that a value is at `target`, and gives the step that copies it, if one does.
  Step* deliver(Id value, const Place& target) {
    if (binding_.are_alike(placement_[value], target)) return nullptr;
    return binding_.measures(target.desc).element_bytes > 0 ? &copy(home_of(value), target)
                                                            : nullptr;
  }

  Step& copy(const Place& from, const Place& to) {
    const bool wanted = true;
    Step& step = add_step({kernels_.copy_call(), {&from, 1}, {&to, 1}, {&wanted, 1}},
                          program_.regions[to.region].varies);
    step.bytes_reordered += binding_.measures(to.desc).element_bytes;
    return step;
  }

  Step& add_step(const StepQuery& query, bool is_open) {
    const BoundPlan& bound = kernels_.find(query);
    const auto inputs = static_cast<Id>(query.operands.size());
    const auto outputs = static_cast<Id>(query.targets.size());
    Step& step = program_.steps.emplace_back(Step{bound.number, node_,
                                                  static_cast<Id>(program_.places.size()), inputs,
                                                  outputs, static_cast<Id>(program_.moves.size())});
    is_open_ = is_open;
    program_.places.resize(program_.places.size() + 2 * size_t{inputs + outputs} + 1);
    Place* const own = &program_.places[step.first_place];
    Place* const seen = own + inputs + outputs + 1;
    for (Id i = 0; i < inputs; ++i) {
      seen[i] = query.operands[i];
      own[i] = kernel_input(step, bound, i, seen[i]);
    }
    for (Id i = 0; i < outputs; ++i)
      std::tie(own[inputs + i], seen[inputs + i]) = kernel_output(step, bound, i, query.targets[i]);
    if (const size_t bytes = bound.plan->kernel.scratch_bytes)
      own[inputs + outputs] = binding_.add_region({Region::Kind::arena, false, 0, bytes}, 0);
    step.move_count = static_cast<Id>(program_.moves.size()) - step.first_move;
    return step;
  }

  Place fresh(Id desc) {
    const Place place = binding_.add_temporary(desc, is_open_);
    if (binding_.measures(desc).is_padded)
      program_.moves.push_back({Move::Kind::clear, 0, {}, place});
    return place;
  }

  void add_move(Step& step, const Move& move) {
    program_.moves.push_back(move);
    step.bytes_reordered += binding_.measures(move.from.desc).element_bytes;
  }

  Place kernel_input(Step& step, const BoundPlan& bound, Id i, Place place) {
    const BoundPlan::Input& input = bound.inputs[i];
    if (place.desc == 0) return place;
    if (const std::optional<Id> constant = recipe_at(place)) {
      // One that was scanned for a hazard is in memory now.
      if (!input.packs || input.avoids)
        return add_fixed(kernels_.prepared(*constant, bound, i), input.bytes, input.desc);
      const Place later = add_fixed(nullptr, input.bytes, input.desc);
      unpacked_.push_back({node_, later.region, *constant, &bound, i});
      return later;
    }
    step.is_guarded = step.is_guarded || input.avoids;

    if (input.converts) {
      auto& known = conversions_[place.region];
      auto entry = std::ranges::find_if(known, [&](const auto& pair) {
        return binding_.are_alike(pair.first, place) &&
               binding_.desc(pair.second.desc) == binding_.desc(input.desc);
      });
      if (entry == known.end()) {
        entry = known.insert(known.end(), {place, fresh(input.desc)});
        add_move(step, {Move::Kind::convert_input, i, place, entry->second});
      }
      place = entry->second;
    }
    if (!input.packs) return place;
    const Place packed = binding_.add_region({Region::Kind::arena, false, 0, input.bytes}, 0);
    add_move(step, {Move::Kind::pack, i, place, packed});
    return packed;
  }

  /// Where the kernel writes an output, and where later steps read it.
  std::pair<Place, Place> kernel_output(Step& step, const BoundPlan& bound, Id i,
                                        const Place& target) {
    const BoundPlan::Output& output = bound.outputs[i];
    const bool is_placed = target.region != 0;
    if (is_placed && output.converted == 0) return {target, target};
    const Place written = output.is_skipped ? Place{} : fresh(output.written);
    if (output.converted == 0) return {written, written};

    const Place converted = is_placed ? target : fresh(output.converted);
    add_move(step, {Move::Kind::convert_output, i, written, converted});
    // Other readers are better served by the kernel's own layout than by a slice of a larger array.
    const bool keeps_dtype =
        binding_.desc(written.desc).dtype == binding_.desc(converted.desc).dtype;
    return {written, is_placed && keeps_dtype ? written : converted};
  }

  Program& program_;
  const Outline& outline_;
  Binding binding_;
  Kernels kernels_;
  Placement placement_;
  std::vector<Place> homes_;
  std::vector<Unpacked> unpacked_;
  std::vector<std::vector<KnownView>> views_;
  /// Per region, the converted copies of what it holds.
  std::unordered_map<Id, std::vector<std::pair<Place, Place>>> conversions_;
  /// Of the step that is being added.
  Id node_ = Step::no_node;
  bool is_open_ = false;
};

}  // namespace

Program bind_outline(std::shared_ptr<const Outline> outline, Numbers sizes,
                     std::span<const Elements> inputs, Descs outputs,
                     const ActiveSettings& settings) {
  const tuning::InProgram in_program(outline->weight_bytes);
  const ThreadGuard threads(settings.threads);
  Program program{std::move(outline), std::move(sizes), std::move(outputs)};
  Binder(program, settings).run(inputs);
  return program;
}

}  // namespace tenon
