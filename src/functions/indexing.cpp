#include "tenon/indexing.hpp"

#include <algorithm>

#include "core/array.hpp"
#include "functions/helpers.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/autograd.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/rearrange.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/shaping.hpp"

namespace tenon {
namespace {

using indexing::Index;
using indexing::Range;

template <class T>
const T* index_as(const Index& index) {
  return std::get_if<T>(&index.value);
}

bool is_mask(const Index& index) {
  return index_as<NDArray>(index) != nullptr && index_as<NDArray>(index)->dtype() == DType::boolean;
}

/// How many axes of the array an index takes up.
size_t axes_of_index(const Index& index) {
  if (is_mask(index)) return index_as<NDArray>(index)->rank();
  return index_as<indexing::Ellipsis>(index) != nullptr ||
                 index_as<indexing::NewAxis>(index) != nullptr
             ? 0
             : 1;
}

/// What a list of indices asks for, and whether it suits the rank.
struct IndexSurvey {
  IndexSurvey(const NDArray& x, const std::vector<Index>& list) {
    for (const Index& index : list) {
      named_axes += axes_of_index(index);
      has_arrays = has_arrays || index_as<NDArray>(index) != nullptr;
      reverses =
          reverses || (index_as<Range>(index) != nullptr && index_as<Range>(index)->step < 0);
      if (index_as<indexing::Ellipsis>(index) == nullptr) continue;
      require(!has_ellipsis, "an index can have only one ...");
      has_ellipsis = true;
    }
    if (named_axes > x.rank()) fail("too many indices for an array of shape ", x.shape());
  }

  size_t named_axes = 0;
  bool has_arrays = false;
  bool has_ellipsis = false;
  bool reverses = false;
};

/// A view of the elements of a range, from the first in memory to the last.
NDArray rising_range(const NDArray& x, int64_t axis, const Range& range) {
  require(range.step != 0, "slice step cannot be zero");
  if (!range.start && !range.stop && (range.step == 1 || range.step == -1)) return x;
  const auto is_fixed = [](const std::optional<sized::Size>& bound) {
    return !bound || !bound->is_open();
  };
  const sized::Size size = sized::size(x, axis);
  if (range.step == 1 && !size.is_open() && is_fixed(range.start) && is_fixed(range.stop) &&
      (range.start.value_or(0) == 0 || range.start.value_or(0) <= -size) &&
      range.stop.value_or(size) >= size)
    return x;
  if (range.step > 0)
    return sized::slice(x, axis, range.start.value_or(0), range.stop.value_or(INT64_MAX),
                        range.step);
  const auto within_axis = [&](const sized::Size& bound) -> sized::Size {
    return bound < 0 ? std::max<sized::Size>(bound + size, -1) : std::min(bound, size - 1);
  };
  const sized::Size last = range.start ? within_axis(*range.start) : size - 1;
  const sized::Size before = range.stop ? within_axis(*range.stop) : -1;
  if (last <= before) return slice(x, axis, 0, 0);
  const int64_t step = -std::max(range.step, -INT64_MAX);
  return sized::slice(x, axis, last - (last - before - 1) / step * step, last + 1, step);
}

/// Takes indices one after another. Positions and ranges make a view, and arrays wait for the end.
class Selector {
 public:
  Selector(const NDArray& x, const std::vector<Index>& list, const IndexSurvey& survey) : view(x) {
    bool has_left_arrays = false;
    for (const Index& index : list) {
      // Beside an array, a position counts as one too.
      const bool is_array =
          index_as<NDArray>(index) != nullptr || index_as<int64_t>(index) != nullptr;
      if (is_array && has_left_arrays) place_ = 0;
      if (is_array && !place_) place_ = axis_;
      has_left_arrays = has_left_arrays || (!is_array && place_);
      if (index_as<indexing::Ellipsis>(index) != nullptr)
        axis_ += static_cast<int64_t>(x.rank() - survey.named_axes);
      else
        take(index);
    }
  }

  NDArray result() const {
    NDArray x = reversed.empty() ? view : flip(view, reversed);
    if (arrays_.empty()) return x;
    if (arrays_.size() == 1)
      return moved(gather(x, arrays_[0], axes_[0]), arrays_[0].rank(), axes_[0]);
    Shape shape;
    for (const NDArray& array : arrays_) shape = broadcast_shapes(shape, array.shape());
    Arrays columns;
    for (const NDArray& array : arrays_)
      columns.push_back(broadcast_to(array.astype(DType::i64), shape));
    return moved(gather_nd(transpose(x, axes_.joined(other_axes(x, axes_))), stack(columns, -1)),
                 shape.size(), 0);
  }

  NDArray view;
  Dims reversed;

 private:
  void take(const Index& index) {
    if (const auto* position = index_as<int64_t>(index)) {
      const sized::Size size = sized::size(view, axis_);
      if (size <= *position || size + *position < 0)
        fail("index ", *position, " is out of range for an axis of size ", size.value());
      view = select(view, axis_, *position);
      return;
    }
    if (const auto* range = index_as<Range>(index)) {
      view = rising_range(view, axis_, *range);
      if (range->step < 0) reversed.push_back(axis_);
    } else if (const auto* array = index_as<NDArray>(index)) {
      arrays_.push_back(is_mask(index) ? positions_in(*array) : as_indices(*array, "an index"));
      axes_.push_back(axis_);
    } else {
      view = unsqueeze(view, {axis_});
    }
    ++axis_;
  }

  /// Joins the axes that a mask covers, and gives its positions along that one.
  NDArray positions_in(const NDArray& mask) {
    const Shape shape = view.shape();
    const Shape covered = shape.slice(axis_, axis_ + mask.rank());
    require(mask.shape() == covered, "the mask ", mask.shape(),
            " must have the shape of its axes, which is ", covered);
    view = reshape(
        view, shape.slice(0, axis_).joined({mask.size()}).joined(shape.slice(axis_ + mask.rank())));
    return as_vector(nonzero(as_vector(mask)));
  }

  /// Moves the axes of the index arrays to where those stood, or to the front if they stood apart.
  NDArray moved(const NDArray& y, size_t count, int64_t first) const {
    const int64_t place = place_.value_or(0);
    if (first == place) return y;
    Dims from;
    Dims to;
    for (const int64_t i : all_axes(count)) {
      from.push_back(first + i);
      to.push_back(place + i);
    }
    return moveaxis(y, from, to);
  }

  int64_t axis_ = 0;  ///< Of the view, for the next index.
  Arrays arrays_;
  Dims axes_;
  std::optional<int64_t> place_;
};

/// As in NumPy, leading axes of size 1 that are too many are dropped.
NDArray spread_over(NDArray values, const sized::Sizes& shape) {
  while (values.rank() > shape.size() && values.size(0) == 1) values = squeeze(values, {0});
  return sized::shape(values) == shape ? values : sized::broadcast_to(values, shape);
}

/// Writes as one call on the whole of x, which gradients and traces can follow. Applying
/// the indices to each axis's positions tells where each value goes.
void scatter_at(const NDArray& x, const std::vector<Index>& list, const IndexSurvey& survey,
                const NDArray& values) {
  const size_t count = survey.has_ellipsis ? x.rank() : survey.named_axes;
  const Shape leading = x.shape().slice(0, count);
  const Shape trailing = x.shape().slice(count);
  Arrays columns;
  for (size_t axis = 0; axis < std::max<size_t>(count, 1); ++axis) {
    Shape upright = Shape::filled(count, 1);
    if (count > 0) upright[axis] = leading[axis];
    const NDArray positions =
        broadcast_to(reshape(sized::arange(upright.product()), upright), leading);
    columns.push_back(Selector(positions, list, survey).result());
  }
  const Shape chosen = columns[0].shape().joined(trailing);
  const NDArray updates =
      reshape(spread_over(values.astype(x.dtype()), {chosen.begin(), chosen.end()}),
              Shape{columns[0].size()}.joined(trailing));
  if (count == 0) {
    if (updates.size() > 0) NDArray(x).copy_from(squeeze(updates, {0}));
    return;
  }
  for (NDArray& column : columns) column = as_vector(column);
  scatter_nd(x, stack(columns, 1), updates, ScatterReduction::none, x);
}

/// Turns a mask into positions once, and not for each axis.
std::vector<Index> without_masks(const NDArray& x, const std::vector<Index>& list,
                                 const IndexSurvey& survey) {
  std::vector<Index> plain;
  size_t axis = 0;
  for (const Index& index : list) {
    const size_t count = index_as<indexing::Ellipsis>(index) != nullptr
                             ? x.rank() - survey.named_axes
                             : axes_of_index(index);
    if (is_mask(index) &&
        index_as<NDArray>(index)->shape() == x.shape().slice(axis, axis + count) && count > 0) {
      for (const NDArray& positions : unstack(nonzero(*index_as<NDArray>(index))))
        plain.emplace_back(positions);
    } else {
      plain.push_back(index);
    }
    axis += count;
  }
  return plain;
}

bool is_whole(const Index& index) {
  const auto* range = index_as<Range>(index);
  return range != nullptr && !range->start && !range->stop && range->step == 1;
}

/// For `x[:, columns]`: the axis of the only vector among whole ranges, if it is not the first.
std::optional<int64_t> axis_of_only_vector(const std::vector<Index>& list) {
  const auto found = std::ranges::find_if_not(list, is_whole);
  const auto* array = found == list.end() ? nullptr : index_as<NDArray>(*found);
  if (array == nullptr || array->rank() != 1 || is_mask(*found) || found == list.begin() ||
      !std::all_of(found + 1, list.end(), is_whole))
    return std::nullopt;
  return found - list.begin();
}

void scatter_along(const NDArray& x, int64_t axis, const NDArray& positions,
                   const NDArray& values) {
  sized::Sizes shape = sized::shape(x);
  sized::Sizes upright(x.rank(), 1);
  shape[axis] = upright[axis] = sized::size(positions);
  scatter_elements(
      x, sized::broadcast_to(sized::reshape(as_indices(positions, "an index"), upright), shape),
      spread_over(values.astype(x.dtype()), shape), {axis}, x);
}

void write_through_view(const NDArray& x, const std::vector<Index>& list, const NDArray& values) {
  Selector chosen(x, list, IndexSurvey(x, list));
  const NDArray spread = spread_over(values, sized::shape(chosen.view));
  chosen.view.copy_from(chosen.reversed.empty() ? spread : flip(spread, chosen.reversed));
}

/// What `grad` sees of a write through a view: a call that overwrites the whole array. It never
/// runs.
class RecordedWrite final : public Op {
 public:
  explicit RecordedWrite(std::vector<Index> list) : list_(std::move(list)) {}

  void perform(const NDArray& x, const NDArray& values) const {
    const Output output(x);
    const std::shared_ptr<GradientNode> node = begin_recording(*this, {x, values}, {&output, 1});
    {
      const NoGrad unrecorded;
      write_through_view(x, list_, values);
    }
    NDArray result = x;
    finish_recording(node, {&result, 1}, {&output, 1});
  }

  const OpNames& names() const override {
    static constexpr OpNames own{"set", "x values", "y"};
    return own;
  }
  std::shared_ptr<Op> clone() const override { return std::make_shared<RecordedWrite>(*this); }
  Descs infer(DescSpan in) const override { return {in[0]}; }
  bool is_differentiable() const override { return true; }

  Arrays gradient(const GradientArgs& args) const override {
    const NDArray& dy = args.output_gradients[0];
    Arrays gradients(2);
    if (args.wanted[0]) write_through_view(gradients[0] = dy.copy(), list_, zeros({}, dy.dtype()));
    if (!args.wanted[1]) return gradients;
    const Desc& values = args.input_descs[1];
    const NDArray part = dy[indexing::Indices(list_)];
    const Shape kept = values.shape.slice(values.rank() - std::min(values.rank(), part.rank()));
    gradients[1] = reshape(sum_to(part, kept), values.shape).astype(values.dtype);
    return gradients;
  }

 private:
  void list_fields(Field* /*fields*/) const override {}

  std::vector<Index> list_;
};

}  // namespace

// NOLINTNEXTLINE(readability-const-return-type)
const NDArray NDArray::operator[](const indexing::Indices& indices) const {
  const IndexSurvey survey(*this, indices.list);
  NDArray result = Selector(*this, indices.list, survey).result();
  if (survey.reverses && !survey.has_arrays)
    inside(result).read_only_reason = "a negative step made a copy, so a write would be lost";
  return result;
}

void NDArray::set(const indexing::Indices& indices, const NDArray& values) {
  const std::vector<Index>& list = indices.list;
  const IndexSurvey survey(*this, list);
  const auto takes_all = [](const Index& index) {
    return is_whole(index) || index_as<indexing::Ellipsis>(index) != nullptr;
  };
  if (std::ranges::all_of(list, takes_all)) return write_through_view(*this, list, values);
  // One value under one mask needs no positions, so it can be traced.
  if (list.size() == 1 && is_mask(list[0]) && values.rank() == 0) {
    const NDArray& mask = *index_as<NDArray>(list[0]);
    const sized::Sizes covered = sized::part_of(sized::shape(*this), 0, mask.rank());
    if (sized::shape(mask) == covered) {
      where(sized::reshape(mask, sized::joined(covered, sized::Sizes(rank() - mask.rank(), 1))),
            values.astype(dtype()), *this, *this);
      return;
    }
  }
  if (const std::optional<int64_t> axis = axis_of_only_vector(list))
    return scatter_along(*this, *axis, *index_as<NDArray>(list[*axis]), values);
  const bool is_recorded = is_floating(dtype()) && is_recording_gradients() &&
                           (requires_grad() || values.requires_grad());
  // Only a call that is dispatched passes on that a gradient was cut off.
  const auto is_cut = [&] {
    const Output whole(*this);
    return cut_on(*this) || cut_on(values) || has_lost_its_origin(*this) ||
           has_lost_its_origin(values) ||
           must_be_cut(RecordedWrite({}), {*this, values}, {&whole, 1});
  };
  if (survey.has_arrays || current_tracer() != nullptr || is_traced(*this) ||
      (is_recorded && is_cut()))
    return scatter_at(*this, without_masks(*this, list, survey), survey, values);
  if (is_recorded) return RecordedWrite(list).perform(*this, values);
  write_through_view(*this, list, values);
}

void NDArray::set(const indexing::Indices& indices, double value) {
  set(indices, full({}, value, dtype()));
}

}  // namespace tenon
