#include "src/bindings.hpp"
#include "tenon/creation.hpp"

namespace tenon::python {
namespace {

void bind_properties(nb::module_& module) {
  const nb::class_<NDArray> array_type(module, "Array", nb::is_weak_referenceable());
  module.def("shape", [](const NDArray& x) { return to_python(x.shape()); });
  module.def("rank", &NDArray::rank);
  module.def("dtype", [](const NDArray& x) { return to_python(to_string(x.dtype())); });
  module.def("is_writable", &NDArray::is_writable);
  module.def("is_contiguous", &NDArray::is_contiguous);
  module.def("requires_grad", &NDArray::requires_grad);
  define(module, "layout", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    return compute([&] { return to_string(x.layout(), x.shape()); });
  });
  define(module, "shares_storage", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    return nb::cast(x.shares_storage(in.next<NDArray>("other")));
  });
  define(module, "to_string", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    return compute([&] { return to_string(x); });
  });
  define(module, "set_requires_grad", [](Arguments& in) {
    auto& x = in.object<NDArray>("x");
    x.set_requires_grad(in.next<bool>("requires_grad"));
    return nb::object(nb::none());
  });
  define(module, "detach", [](Arguments& in) { return to_python(in.next<NDArray>("x").detach()); });
  module.def("as_subclass", [](const NDArray& x, const nb::type_object_t<NDArray>& type) {
    return to_python(x, type);
  });
  module.def("rebind", [](NDArray& x, const NDArray& other) { x = other; });
  define(module, "freeze", [](Arguments& in) {
    auto x = in.next<NDArray>("x");
    return compute([&] { x.freeze(); });
  });
}

void bind_copies(nb::module_& module) {
  define(module, "copy", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    return compute([&] { return x.copy(); });
  });
  define(module, "astype", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    const auto dtype = in.next<DType>("dtype");
    return compute([&] { return x.astype(dtype); });
  });
  define(module, "to_layout", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    const bool is_row_major = in.choice("layout", {"row-major", "channels-last"}) == 0;
    return compute([&] {
      return is_row_major ? x.contiguous() : x.to_layout(Layout::channels_last(x.shape()));
    });
  });
  define(module, "copy_from", [](Arguments& in) {
    auto x = in.next<NDArray>("x");
    const auto source = in.next<NDArray>("source");
    return compute([&] { x.copy_from(source); });
  });
}

template <class Bound, class Step = Bound>
nb::object count(Arguments& in) {
  const auto start = in.next<Bound>("start");
  const auto stop = in.next<Bound>("stop");
  const auto step = in.next<Step>("step");
  const auto dtype = in.next<DType>("dtype");
  return compute([&] { return arange(start, stop, step, dtype); });
}

void bind_creation(nb::module_& module) {
  define(module, "empty", [](Arguments& in) {
    const auto shape = in.next<Shape>("shape");
    const auto dtype = in.next<DType>("dtype");
    return compute([&] { return empty(shape, dtype); });
  });
  define(module, "arange", [](Arguments& in) {
    return in.next<bool>("in_integers") ? count<int64_t>(in) : count<double>(in);
  });
  define(module, "unsigned_arange", [](Arguments& in) { return count<uint64_t, int64_t>(in); });
  define(module, "full", [](Arguments& in) {
    const auto shape = in.next<Shape>("shape");
    const auto value = in.next<double>("value");
    const auto dtype = in.next<DType>("dtype");
    return compute([&] { return full(shape, value, dtype); });
  });
}

template <NDArray (*sample)(const Shape&, Generator&, DType)>
nb::object draw_floats(Arguments& in) {
  const auto shape = in.next<Shape>("shape");
  auto& generator = in.object<Generator>("seed");
  const auto dtype = in.next<DType>("dtype");
  return compute([&] { return sample(shape, generator, dtype); });
}

void bind_random(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<uint64_t, uint64_t>())
      .def_prop_ro("seed", &Generator::seed)
      .def_prop_ro("draws", &Generator::draws)
      .def("draw", &Generator::draw);
  define(module, "randn", draw_floats<randn>);
  define(module, "rand", draw_floats<rand>);
  define(module, "randint", [](Arguments& in) {
    const auto shape = in.next<Shape>("shape");
    const auto low = in.next<int64_t>("low");
    const auto high = in.next<int64_t>("high");
    auto& generator = in.object<Generator>("seed");
    const auto dtype = in.next<DType>("dtype");
    return compute([&] { return randint(shape, low, high, generator, dtype); });
  });
  define(module, "randperm", [](Arguments& in) {
    const auto count = in.next<int64_t>("count");
    auto& generator = in.object<Generator>("seed");
    return compute([&] { return randperm(count, generator); });
  });
}

}  // namespace

Operand next_operand(Arguments& in, const char* name) {
  const nb::handle value = in.take(name);
  if (!is_number(value)) {
    NDArray array;
    in.convert(value, array);
    return array;
  }
  if (PyIndex_Check(value.ptr()) != 0) {
    int overflow = 0;
    const int64_t integer = PyLong_AsLongLongAndOverflow(nb::int_(value).ptr(), &overflow);
    if (overflow == 0) return integer;
    if (uint64_t large = 0; nb::try_cast(nb::int_(value), large)) return large;
  }
  double number = 0;
  in.convert(value, number);
  return number;
}

void bind_arrays(nb::module_& module) {
  bind_properties(module);
  bind_copies(module);
  bind_creation(module);
  bind_random(module);
}

}  // namespace tenon::python
