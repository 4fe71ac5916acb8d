#include "src/arguments.hpp"

#include <cmath>
#include <utility>

namespace tenon::python {
namespace {

constexpr size_t longest_quote = 80;

bool is_list(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

}  // namespace

bool is_number(nb::handle value) {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return true;
  return !nb::isinstance<NDArray>(value) && PyNumber_Check(value.ptr()) != 0 &&
         !nb::hasattr(value, "__len__");
}

nb::handle Arguments::take(const char* name) {
  name_ = name;
  if (position_ == values_.size()) refuse(nb::none(), "given");
  return values_[position_++];
}

void Arguments::refuse(nb::handle value, const std::string& wanted) const {
  PyErr_Clear();
  std::string quote = nb::repr(value).c_str();
  if (quote.size() > longest_quote) quote = std::string("of type ") + nb::inst_name(value).c_str();
  throw InvalidArgument(std::string(function_) + ": " + name_ + " must be " + wanted + ", but is " +
                        quote);
}

size_t Arguments::choose(nb::handle from, std::initializer_list<const char*> choices) const {
  if (nb::isinstance<nb::str>(from)) {
    for (const char* const& choice : choices) {
      if (PyUnicode_CompareWithASCIIString(from.ptr(), choice) == 0) {
        return &choice - choices.begin();
      }
    }
  }
  std::string wanted;
  for (const char* choice : choices) {
    wanted += std::string(wanted.empty() ? "one of '" : ", '") + choice + "'";
  }
  refuse(from, wanted);
}

size_t Arguments::choice(const char* name, std::initializer_list<const char*> choices) {
  return choose(take(name), choices);
}

nb::tuple Arguments::items_of(nb::handle from) const {
  if (from.is_none()) return {};
  if (!is_list(from) && (is_number(from) || nb::isinstance<nb::str>(from))) {
    return nb::make_tuple(from);
  }
  PyObject* const items = PySequence_Tuple(from.ptr());
  if (items == nullptr) refuse(from, "a sequence");
  return nb::steal<nb::tuple>(items);
}

nb::dict Arguments::entries_of(nb::handle from) const {
  nb::dict entries;
  if (!from.is_none() && PyDict_Update(entries.ptr(), from.ptr()) != 0) refuse(from, "a dict");
  return entries;
}

std::string Arguments::key_of(nb::handle from) const {
  if (!nb::isinstance<nb::str>(from)) refuse(from, "keyed by strings");
  std::string key;
  convert(from, key);
  return key;
}

void Arguments::convert(nb::handle from, bool& to) const {
  if (!is_number(from)) refuse(from, "True or False");
  to = PyObject_IsTrue(from.ptr()) == 1;
}

void Arguments::convert(nb::handle from, int64_t& to) const {
  to = PyLong_AsLongLong(from.ptr());
  if (to == -1 && PyErr_Occurred() != nullptr) refuse(from, "an integer of 64 bits");
}

void Arguments::convert(nb::handle from, int& to) const {
  int64_t wide = 0;
  convert(from, wide);
  if (!std::in_range<int>(wide)) refuse(from, "an integer of 32 bits");
  to = static_cast<int>(wide);
}

void Arguments::convert(nb::handle from, size_t& to) const {
  const nb::object integer = nb::steal(PyNumber_Index(from.ptr()));
  if (integer.is_valid()) to = PyLong_AsSize_t(integer.ptr());
  if (PyErr_Occurred() != nullptr) refuse(from, "an integer from 0 to 2**64 - 1");
}

void Arguments::convert(nb::handle from, double& to) const {
  to = PyFloat_AsDouble(from.ptr());
  if (to == -1 && PyErr_Occurred() != nullptr) refuse(from, "a number");
  // Those at the ends of the range pass: they stand for no bound, and saturate on their way back.
  if (has_i64_ && PyIndex_Check(from.ptr()) != 0 && !nb::int_(from).equal(nb::float_(to)) &&
      std::abs(to) != 0x1p63 && std::abs(to) < 0x1p64) {
    refuse(from,
           "a number that f64 holds exactly (for other integers use where, minimum or maximum)");
  }
}

void Arguments::convert(nb::handle from, std::string& to) const {
  // Paths come as bytes, since they need not be UTF-8.
  if (nb::isinstance<nb::bytes>(from)) {
    to.assign(PyBytes_AsString(from.ptr()), PyBytes_Size(from.ptr()));
    return;
  }
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(from.ptr(), &size);
  if (text == nullptr) refuse(from, "a string");
  to.assign(text, size);
}

void Arguments::convert(nb::handle from, DType& to) const {
  static const nb::handle dtype_name = import_name("tenon._dtypes", "dtype_name");
  std::string name;
  convert(call_python(dtype_name, nb::make_tuple(from)), name);
  to = parse_dtype(name);
}

void Arguments::convert(nb::handle from, Backend& to) const {
  std::string name;
  convert(from, name);
  to = parse_backend(name);
}

void Arguments::convert(nb::handle from, Precision& to) const {
  std::string name;
  convert(from, name);
  to = parse_precision(name);
}

void Arguments::convert(nb::handle from, Log& to) const {
  std::string name;
  convert(from, name);
  to = parse_log(name);
}

void Arguments::convert(nb::handle from, Dims& to) const {
  std::vector<int64_t> values;
  convert(from, values);
  to = values;
}

NDArray Arguments::to_array(nb::handle from, bool for_writing) const {
  if (from.is_none()) return {};
  if (nb::isinstance<NDArray>(from)) return nb::cast<const NDArray&>(from);
  static const nb::handle as_argument = import_name("tenon._exchange", "as_argument");
  const nb::tuple arguments = nb::make_tuple(from, function_, name_, for_writing);
  return nb::cast<const NDArray&>(call_python(as_argument, arguments));
}

void Arguments::convert(nb::handle from, NDArray& to) const {
  to = to_array(from, false);
  has_i64_ = has_i64_ || (to.defined() && (to.dtype() == DType::i64 || to.dtype() == DType::u64));
}

NDArray Arguments::destination(nb::handle from) const { return to_array(from, true); }

Arrays Arguments::next_destinations(const char* name) {
  Arrays arrays;
  for (const nb::handle item : nb::tuple(take(name))) arrays.push_back(destination(item));
  return arrays;
}

void Arguments::convert(nb::handle from, NamedArrays& to) const {
  for (const auto [key, value] : entries_of(from)) convert(value, to[key_of(key)]);
}

void Arguments::convert(nb::handle from, Settings& to) const {
  Arguments fields = *this;
  const auto field = [&](const char* name, auto& value) {
    fields.name_ = name;
    fields.convert(nb::borrow<nb::dict>(from).get(name, nb::none()), value);
  };
  field("backend", to.backend);
  field("threads", to.threads);
  field("check", to.check);
  field("strict", to.strict);
  field("log", to.log);
  field("flush_denormals", to.flush_denormals);
  field("winograd", to.winograd);
  field("precision", to.precision);
}

void Arguments::read_outputs(const std::vector<Output*>& outputs) {
  const auto part = [&](nb::handle value, size_t index, bool may_serve_all) -> nb::object {
    if (!is_list(value) && (may_serve_all || outputs.size() == 1)) return nb::borrow(value);
    if (!is_list(value) || nb::len(value) != outputs.size()) {
      refuse(value, "a sequence of " + std::to_string(outputs.size()) + ", one per result");
    }
    return value[index];
  };
  const nb::handle arrays = take("out");
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i]->array = destination(part(arrays, i, arrays.is_none()));
  }
  const nb::handle requests = take("request");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t request = choose(part(requests, i, true), {"write", "in_place", "add", "skip"});
    outputs[i]->request = static_cast<Request>(request);
  }
}

nb::object to_python(const NDArray& array) {
  if (!array.defined()) return nb::none();
  static const nb::handle type = import_name("tenon._array", "NDArray");
  return to_python(array, type);
}

nb::object to_python(const NDArray& array, nb::handle type) {
  nb::object object = nb::inst_alloc(type);
  new (nb::inst_ptr<NDArray>(object)) NDArray(array);
  nb::inst_mark_ready(object);
  return object;
}

nb::object to_python(const Arrays& arrays) {
  nb::list list;
  for (const NDArray& array : arrays) list.append(to_python(array));
  return list;
}

nb::object to_python(const NamedArrays& arrays) {
  nb::dict dict;
  for (const auto& [name, array] : arrays) dict[to_python(name)] = to_python(array);
  return dict;
}

nb::object to_python(const std::map<std::string, std::string>& texts) {
  nb::dict dict;
  for (const auto& [name, text] : texts) dict[to_python(name)] = to_python(text);
  return dict;
}

nb::object to_python(const Dims& dims) {
  nb::list list;
  for (const int64_t value : dims) list.append(value);
  return nb::tuple(list);
}

nb::object to_python(std::string_view text) {
  // Names and messages may quote a damaged file.
  PyObject* const decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

void define(nb::module_& module, const char* name, nb::object (*function)(Arguments& in)) {
  module.def(name, [name, function](const nb::args& values) {
    Arguments arguments(name, values);
    return function(arguments);
  });
}

}  // namespace tenon::python
