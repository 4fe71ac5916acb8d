#include "onnx/operator.hpp"

#include "onnx/program.hpp"
#include "tenon/creation.hpp"

namespace tenon::onnx {
namespace {

// The attribute, or null if it is missing and need not be there.
const AttributeValue* typed(const NodeAttributes& node, std::string_view name, int64_t kind,
                            const char* wanted, bool is_optional = true) {
  const AttributeValue* const value = node.find(name);
  if (value == nullptr && !is_optional) fail({"the attribute ", name, " is missing"});
  if (value != nullptr && value->kind != kind) fail({"the attribute ", name, " must be ", wanted});
  return value;
}

}  // namespace

const NDArray& Item::as_array() const {
  if (!array.defined())
    fail({"it needs an array where it has ", sequence ? "a sequence" : "an empty optional"});
  return array;
}

Arrays arrays_of(const Items& items) {
  Arrays arrays;
  arrays.reserve(items.size());
  for (const Item& item : items) arrays.push_back(item.as_array());
  return arrays;
}

const AttributeValue* NodeAttributes::find(std::string_view name) const {
  for (const auto& [own_name, value] : values) {
    if (own_name == name) return value.get();
  }
  return nullptr;
}

void NodeAttributes::add(std::string name, AttributeValue value) {
  values.emplace_back(std::move(name), std::make_shared<AttributeValue>(std::move(value)));
}

int64_t NodeAttributes::integer(std::string_view name, std::optional<int64_t> fallback) const {
  const auto* value =
      typed(*this, name, AttributeValue::integer, "an integer", fallback.has_value());
  return value != nullptr ? value->integer_values[0] : *fallback;
}

bool NodeAttributes::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback) != 0;
}

double NodeAttributes::real(std::string_view name, std::optional<double> fallback) const {
  const auto* value = typed(*this, name, AttributeValue::real, "a float", fallback.has_value());
  return value != nullptr ? value->real_values[0] : *fallback;
}

std::string_view NodeAttributes::text(std::string_view name,
                                      std::optional<std::string_view> fallback) const {
  const auto* value = typed(*this, name, AttributeValue::string, "a string", fallback.has_value());
  return value != nullptr ? value->text_values[0] : *fallback;
}

std::vector<int64_t> NodeAttributes::integers(std::string_view name) const {
  const auto* value = typed(*this, name, AttributeValue::integers, "a list of integers");
  return value != nullptr ? value->integer_values : std::vector<int64_t>();
}

std::vector<double> NodeAttributes::reals(std::string_view name) const {
  const auto* value = typed(*this, name, AttributeValue::reals, "a list of floats");
  return value != nullptr ? value->real_values : std::vector<double>();
}

std::vector<std::string> NodeAttributes::texts(std::string_view name) const {
  const auto* value = typed(*this, name, AttributeValue::strings, "a list of strings");
  return value != nullptr ? value->text_values : std::vector<std::string>();
}

Call::Call(const Program& program, const Step& step, Items items)
    : node(step.attributes), program_(program), step_(step), items_(std::move(items)) {}

size_t Call::input_count() const { return step_.input_count; }

const NDArray& Call::operator[](size_t input) const {
  if (!has(input)) fail({"its input ", input, " is missing"});
  return items_[input].as_array();
}

const Arrays& Call::sequence(size_t input) const {
  if (!has(input) || !items_[input].sequence) fail({"its input ", input, " must be a sequence"});
  return *items_[input].sequence;
}

std::optional<NarrowType> Call::narrow_type(size_t input) const {
  return has(input) ? program_.values[step_.inputs[input]].narrow_type : std::nullopt;
}

Arrays Call::inputs(size_t first) const {
  Arrays arrays;
  for (size_t input = first; input < input_count(); ++input) arrays.push_back((*this)[input]);
  return arrays;
}

std::vector<int64_t> Call::integers(size_t input) const {
  if (!has(input)) return {};
  return (*this)[input].astype(DType::i64).to_vector<int64_t>();
}

std::vector<double> Call::reals(size_t input) const {
  if (!has(input)) return {};
  return (*this)[input].astype(DType::f64).to_vector<double>();
}

std::vector<int64_t> Call::integers(std::string_view name, size_t input, int64_t since) const {
  std::vector<int64_t> values;
  for (const Size& each : sizes(name, input, since)) values.push_back(each.value());
  return values;
}

Sizes Call::sizes(size_t input) const {
  return has(input) ? sized::from_array((*this)[input]) : Sizes{};
}

Sizes Call::sizes(std::string_view name, size_t input, int64_t since) const {
  if (node.opset >= since) {
    if (node.has_attribute(name)) fail({"since opset ", since, ", ", name, " is an input"});
    return sizes(input);
  }
  const std::vector<int64_t> values = node.integers(name);
  return {values.begin(), values.end()};
}

Size Call::size(size_t input) const {
  const NDArray& array = (*this)[input];
  return sized::size(array) == 1 ? sizes(input)[0] : array.item<int64_t>();
}

Call Call::with_each(const std::function<NDArray(const NDArray&)>& change) const {
  Items items = items_;
  for (Item& item : items) {
    if (item.array.defined()) item = change(item.array);
  }
  return {program_, step_, std::move(items)};
}

Call Call::with(size_t input, const NDArray& array) const {
  Items items = items_;
  items.at(input) = array;
  return {program_, step_, std::move(items)};
}

size_t Call::output_count() const { return step_.outputs.size(); }

bool Call::wants(size_t output) const {
  return output < output_count() && step_.outputs[output] != no_slot;
}

NDArray widened(const NDArray& x) {
  return x.dtype() == DType::f16 || x.dtype() == DType::bf16 ? x.astype(DType::f32) : x;
}

NDArray filled_like(const NDArray& x, double value, DType dtype) {
  return sized::broadcast_to(full({}, value, dtype), sized::shape(x));
}

NDArray positions_of(const NDArray& x, int64_t axis) { return sized::arange(sized::size(x, axis)); }

NDArray scalar_of(const Size& size) { return sized::reshape(sized::to_array({size}), {}); }

size_t axis_index(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail({"axis ", axis, " is out of range for rank ", rank});
  return axis < 0 ? axis + count : axis;
}

void check_rank(const NDArray& x, std::string_view role, size_t lowest, size_t highest) {
  if (x.rank() >= lowest && x.rank() <= highest) return;
  fail({role, " ", x.shape(), " must have ", lowest,
        highest > lowest ? text({" to ", highest}) : "", " axes"});
}

}  // namespace tenon::onnx
