#include "tenon/sized.hpp"

#include "src/bindings.hpp"

namespace tenon::python {
namespace {

using sized::Size;
using sized::Sizes;

/// An int, unless it is open.
nb::object size_to_python(const Size& size) {
  return size.is_open() ? nb::cast(size) : nb::int_(size.value());
}

template <class Operation>
nb::object combine(Arguments& in) {
  const auto a = in.next<Size>("a");
  const auto result = Operation()(a, in.next<Size>("b"));
  if constexpr (std::is_same_v<decltype(result), const bool>)
    return nb::bool_(result);
  else
    return size_to_python(result);
}

/// Python's, which rounds down.
struct FloorDivides {
  Size operator()(const Size& a, const Size& b) const {
    return (a < 0) == (b < 0) || a % b == 0 ? a / b : a / b - 1;
  }
};

template <NDArray (*function)(const NDArray&, const Sizes&)>
nb::object with_shape(Arguments& in) {
  const auto x = in.next<NDArray>("x");
  const auto shape = in.next<Sizes>("shape");
  return compute([&] { return function(x, shape); });
}

}  // namespace

void Arguments::convert(nb::handle from, Size& to) const {
  if (nb::isinstance<Size>(from)) {
    to = nb::cast<const Size&>(from);
    return;
  }
  int64_t number = 0;
  convert(from, number);
  to = number;
}

void bind_sized(nb::module_& module) {
  nb::class_<Size>(module, "Size")
      .def("__index__", &Size::value)
      .def("__repr__", [](const Size& size) { return to_python("open " + to_string(size)); });
  define(module, "size_add", combine<std::plus<>>);
  define(module, "size_subtract", combine<std::minus<>>);
  define(module, "size_multiply", combine<std::multiplies<>>);
  define(module, "size_divide", combine<FloorDivides>);
  define(module, "size_equal", combine<std::equal_to<>>);
  define(module, "size_less", combine<std::less<>>);
  define(module, "sized_shape", [](Arguments& in) -> nb::object {
    return nb::tuple(list_of(sized::shape(in.next<NDArray>("x")), size_to_python));
  });
  define(module, "sized_from_array", [](Arguments& in) -> nb::object {
    const auto x = in.next<NDArray>("x");
    return nb::tuple(list_of(unlocked([&] { return sized::from_array(x); }), size_to_python));
  });
  define(module, "sized_to_array", [](Arguments& in) {
    const auto sizes = in.next<Sizes>("sizes");
    return compute([&] { return sized::to_array(sizes); });
  });
  define(module, "sized_reshape", with_shape<sized::reshape>);
  define(module, "sized_broadcast_to", with_shape<sized::broadcast_to>);
  define(module, "sized_arange", [](Arguments& in) {
    const auto count = in.next<Size>("count");
    return compute([&] { return sized::arange(count); });
  });
}

}  // namespace tenon::python
