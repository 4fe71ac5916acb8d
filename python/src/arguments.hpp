#pragma once

#include <initializer_list>
#include <map>
#include <optional>

#include "src/interpreter.hpp"
#include "tenon/named_arrays.hpp"
#include "tenon/random.hpp"
#include "tenon/settings.hpp"
#include "tenon/sized.hpp"

namespace tenon::python {

/// The arguments of one call from Python, read in order. Errors name function and parameter.
class Arguments {
 public:
  Arguments(const char* function, const nb::args& values) : function_(function), values_(values) {}

  /// The next argument as it is.
  nb::handle take(const char* name);

  /// Converts the next argument. None leaves an array undefined, and a list or optional empty.
  template <class T>
  void read(const char* name, T& value) {
    convert(take(name), value);
  }

  template <class T>
  T next(const char* name) {
    T value{};
    read(name, value);
    return value;
  }

  /// The position of the next argument among `choices`.
  size_t choice(const char* name, std::initializer_list<const char*> choices);

  /// The C++ object inside the next argument.
  template <class T>
  T& object(const char* name) {
    return object<T>(take(name));
  }

  template <class T>
  T& object(nb::handle value) const {
    if (!nb::isinstance<T>(value)) refuse(value, nb::type_name(nb::type<T>()).c_str());
    return nb::cast<T&>(value);
  }

  /// Reads `out` and `request`: one of each for one output, else a sequence.
  void read_outputs(const std::vector<Output*>& outputs);

  void convert(nb::handle from, bool& to) const;
  void convert(nb::handle from, int& to) const;
  void convert(nb::handle from, int64_t& to) const;
  void convert(nb::handle from, size_t& to) const;
  void convert(nb::handle from, double& to) const;
  void convert(nb::handle from, std::string& to) const;
  void convert(nb::handle from, DType& to) const;
  void convert(nb::handle from, Backend& to) const;
  void convert(nb::handle from, Precision& to) const;
  void convert(nb::handle from, Log& to) const;
  void convert(nb::handle from, Dims& to) const;
  void convert(nb::handle from, sized::Size& to) const;
  void convert(nb::handle from, NDArray& to) const;
  void convert(nb::handle from, NamedArrays& to) const;
  void convert(nb::handle from, Settings& to) const;

  template <class T>
  void convert(nb::handle from, std::optional<T>& to) const {
    if (!from.is_none()) convert(from, to.emplace());
  }

  /// Takes a lone number or string as a list of one.
  template <class T>
  void convert(nb::handle from, std::vector<T>& to) const {
    for (const nb::handle item : items_of(from)) convert(item, to.emplace_back());
  }

  template <class T>
  void convert(nb::handle from, std::map<std::string, T>& to) const {
    for (const auto [key, value] : entries_of(from)) convert(value, to[key_of(key)]);
  }

  /// An array over the memory of `from`, which a result may be written to.
  NDArray destination(nb::handle from) const;

  /// The next argument, which is a sequence of such arrays.
  Arrays next_destinations(const char* name);

  [[noreturn]] void refuse(nb::handle value, const std::string& wanted) const;

 private:
  nb::tuple items_of(nb::handle from) const;
  nb::dict entries_of(nb::handle from) const;
  std::string key_of(nb::handle from) const;
  size_t choose(nb::handle from, std::initializer_list<const char*> choices) const;
  NDArray to_array(nb::handle from, bool for_writing) const;

  const char* function_;
  const nb::args& values_;
  size_t position_ = 0;
  const char* name_ = "";
  /// An i64 array has been read, beside which an integer must not be rounded.
  mutable bool has_i64_ = false;
};

/// Whether the value is a Python or NumPy scalar.
bool is_number(nb::handle value);

/// A tenon.NDArray, or None for an undefined array.
nb::object to_python(const NDArray& array);
/// An instance of `type`, which derives from tenon.NDArray.
nb::object to_python(const NDArray& array, nb::handle type);
/// A list.
nb::object to_python(const Arrays& arrays);
/// A dict.
nb::object to_python(const NamedArrays& arrays);
nb::object to_python(const std::map<std::string, std::string>& texts);
/// A tuple.
nb::object to_python(const Dims& dims);
nb::object to_python(std::string_view text);

/// The result of `function`, which runs without the interpreter's lock.
template <class Function>
auto unlocked(const Function& function) {
  const Unlocked others_run;
  return function();
}

/// As `unlocked`, with the result as a Python object.
template <class Function>
nb::object compute(const Function& function) {
  if constexpr (std::is_void_v<decltype(function())>) {
    unlocked(function);
    return nb::none();
  } else {
    return to_python(unlocked(function));
  }
}

/// Adds a function of positional arguments. All share one instance of nanobind's templates.
void define(nb::module_& module, const char* name, nb::object (*function)(Arguments& in));

}  // namespace tenon::python
