#include "onnx/draws.hpp"

#include <bit>
#include <random>
#include <utility>

#include "tenon/creation.hpp"

namespace tenon::onnx {
namespace {

thread_local RunDraws* current_draws = nullptr;

NDArray take_draw(const Call& call) { return current_draws->next(call.node); }

constexpr Operator drawing = {"draw", take_draw, {.is_dynamic = true}};

}  // namespace

bool needs_draw(const Program& program, const Step& step) {
  const std::optional<size_t> condition = step.traits.draws_if;
  if (!condition) return step.traits.draws;
  if (step.attributes.training) return *step.attributes.training;
  if (!step.attributes.named_inputs.contains(*condition) || step.inputs[*condition] == no_slot)
    return false;
  const NDArray& known = program.values[step.inputs[*condition]].array;
  return !known.defined() || known.size() != 1 || known.item<bool>();
}

Step drawing_step(const Step& user, int64_t number) {
  Step step{.name = user.name, .type = user.type, .op = &drawing, .traits = drawing.traits};
  step.attributes.add("number", {AttributeValue::integer, {number}});
  if (const AttributeValue* seed = user.attributes.find("seed")) step.attributes.add("seed", *seed);
  return step;
}

RunDraws::RunDraws(const Series& series, uint64_t run)
    : series_(series), run_(run), outer_(std::exchange(current_draws, this)) {}

RunDraws::~RunDraws() { current_draws = outer_; }

NDArray RunDraws::next(const NodeAttributes& step) {
  if (series_.generator) return draw_key(*series_.generator);
  return full({}, static_cast<int64_t>(next_key(step)), DType::i64);
}

uint64_t RunDraws::next_key(const NodeAttributes& step) {
  const AttributeValue* const own = step.find("seed");
  // Asking anew each time keeps workers apart that were forked after the model was loaded.
  if (!series_.seed && own == nullptr) {
    std::random_device system;
    return uint64_t{system()} << 32 | system();
  }
  // Dropout's seed is an integer, and that of the others a float.
  uint64_t key = series_.seed                           ? *series_.seed
                 : own->kind == AttributeValue::integer ? step.integer("seed")
                                                        : std::bit_cast<int64_t>(step.real("seed"));
  const int64_t number = step.integer("number");
  for (const uint64_t part : {run_, static_cast<uint64_t>(number), taken_[number]++})
    key = Generator(key, part).draw();
  return key;
}

}  // namespace tenon::onnx
