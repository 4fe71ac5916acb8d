#include "tenon/indexing.hpp"

#include "src/bindings.hpp"

namespace tenon::python {
namespace {

/// The parts are as tenon._indexing gives them.
indexing::Indices next_indices(Arguments& in) {
  std::vector<indexing::Index> list;
  for (const nb::handle part : in.take("index")) {
    if (part.is_none()) {
      list.emplace_back(indexing::new_axis);
    } else if (part.is(nb::ellipsis())) {
      list.emplace_back(indexing::ellipsis);
    } else if (nb::isinstance<NDArray>(part)) {
      list.emplace_back(nb::cast<const NDArray&>(part));
    } else if (nb::isinstance<nb::tuple>(part)) {
      indexing::Range range;
      in.convert(part[0], range.start);
      in.convert(part[1], range.stop);
      in.convert(part[2], range.step);
      list.emplace_back(range);
    } else {
      list.emplace_back(nb::cast<int64_t>(part));
    }
  }
  return indexing::Indices(std::move(list));
}

}  // namespace

void bind_indexing(nb::module_& module) {
  define(module, "read_at", [](Arguments& in) {
    const auto x = in.next<NDArray>("x");
    const indexing::Indices indices = next_indices(in);
    return compute([&] { return x[indices]; });
  });
  define(module, "write_at", [](Arguments& in) {
    auto x = in.next<NDArray>("x");
    const indexing::Indices indices = next_indices(in);
    const auto values = in.next<NDArray>("values");
    return compute([&] { x.set(indices, values); });
  });
}

}  // namespace tenon::python
