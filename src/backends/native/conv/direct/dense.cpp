#include "backends/native/conv/direct/dense.hpp"

#include <algorithm>

#include "backends/native/matmul/epilogue.hpp"
#include "backends/native/matmul/panels.hpp"
#include "core/buffer.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native::direct {
namespace {

/// A piece of a panel stays in the second-level cache, beside the next and a band of x.
constexpr int64_t piece_terms = 768;
/// Up to this many channels, as of a photograph, are gathered from any layout while they are
/// copied.
constexpr int64_t few_channels = 4;

constexpr int64_t cache_line = 64;

int64_t pointer_bytes(int64_t band) { return round_up(band * sizeof(float*), buffer_alignment); }

/// With fewer pixels, the weights take longer to arrive than to multiply.
constexpr int64_t fewest_paired_pixels = 28;

/// Scaling a row costs as much as some tens of filters, and undoing that some tens of terms.
/// Where broadcasts are shared, products take half as long and the rest does not.
bool pairs_pay(const ConvGeometry& sizes) {
  if (cpu().shares_broadcasts && 140.0 / sizes.terms() + 90.0 / sizes.out_channels > 1)
    return false;
  return sizes.terms() >= 96 && sizes.out_channels >= 56 && sizes.in_channels >= 16 &&
         sizes.terms() * sizes.out_channels >= 16384;
}

}  // namespace

bool may_pair(const Call& call) {
  // The tuner's first variant is the way that is not the default.
  return call.settings.winograd && call.in_program && paired_routines() != nullptr &&
         cpu().pairs_terms != (call.variant == 1);
}

Dense::Dense(const Conv& op, DescSpan inputs, DenseOptions options)
    : geometry_(op.geometry(inputs)),
      activation_(op.activation),
      bounds_(bounds_of(op.activation)),
      normalizes_(options.normalizes) {
  const Window& window = geometry_.window;
  decline_unless(window.rank() == 2 && geometry_.groups == 1,
                 "direct convolution needs images and one group");
  is_pointwise_ = window.kernel.product() == 1 && window.padding == Dims{0, 0} &&
                  window.padding_end == Dims{0, 0};
  decline_unless(is_pointwise_ || !normalizes_,
                 "only a pointwise convolution normalises its input");
  const bool gathers =
      !is_pointwise_ && geometry_.in_channels <= few_channels && !inputs[0].layout.is_blocked();
  x_ = gathers ? inputs[0] : evenly_spaced(inputs[0]);
  is_consecutive_ = is_pointwise_ && window.stride.product() == 1 && x_.is_channels_last();
  padded_height_ = (geometry_.output[0] - 1) * window.stride[0] + window.reach(0);
  padded_width_ = (geometry_.output[1] - 1) * window.stride[1] + window.reach(1);
  rows_need_no_border_ =
      window.padding[1] == 0 && padded_width_ == geometry_.input[1] && x_.is_channels_last();
  vectors_ = ceil_div(geometry_.out_channels, routines_->lanes);
  const bool has_pixels = pixels() >= fewest_paired_pixels;
  if (options.may_pair && pairs_pay(geometry_) && (has_pixels || is_pointwise_)) {
    paired_.emplace(window.kernel.product(), geometry_.in_channels, vectors_, piece_terms);
    pairs_ = has_pixels;
  }
  panel_vectors_ = paired_ ? paired_panel : routines_->most_vectors;
  panels_ = ceil_div(vectors_, panel_vectors_);
  const double padded_pixels = 1.0 * padded_height_ * padded_width_;
  decline_unless(pairs_ || window.dilation.product() == 1 ||
                     padded_pixels <= 16.0 * geometry_.input.product() + 4096,
                 "the borders of direct convolution would dwarf the input");

  const int64_t channels = geometry_.in_channels;
  const int64_t row_stride = window.dilation[0] * padded_width_ * channels;
  const int64_t row_terms = window.kernel[1] * channels;
  if (window.kernel[1] > 1 && window.dilation[1] > 1) {
    for (int64_t row = 0; row < window.kernel[0]; ++row)
      add_pieces(row * row_stride, window.kernel[1], window.dilation[1] * channels, channels);
  } else if (row_stride == row_terms && window.kernel[1] == 1) {
    add_pieces(0, 1, 0, geometry_.terms());
  } else {
    add_pieces(0, window.kernel[0], row_stride, row_terms);
  }
}

void Dense::add_pieces(int64_t offset, int64_t runs, int64_t run_stride, int64_t run_terms) {
  const int64_t runs_per_piece = std::max<int64_t>(piece_terms / run_terms, 1);
  const auto parts = static_cast<int>(ceil_div(run_terms, piece_terms));
  for (int64_t run = 0; run < runs; run += runs_per_piece) {
    for (int part = 0; part < parts; ++part) {
      const Share terms = share_of(run_terms, part, parts);
      pieces_.push_back({offset + run * run_stride + terms.begin,
                         std::min(runs_per_piece, runs - run), run_stride,
                         terms.end - terms.begin});
    }
  }
}

Share Dense::vectors_of(int64_t panel) const {
  return share_of(vectors_, static_cast<int>(panel), static_cast<int>(panels_));
}

size_t Dense::weight_bytes() const {
  return vectors_ * routines_->lanes * geometry_.terms() * sizeof(float);
}

size_t Dense::packed_bytes() const {
  return weight_bytes() + (paired_ ? paired_->table_bytes() : 0);
}

int64_t Dense::bytes_per_pixel() const {
  if (pairs_) return geometry_.terms() * static_cast<int64_t>(sizeof(float));
  const int64_t pixels = is_pointwise_ ? 1
                                       : std::min(geometry_.window.stride.product(),
                                                  geometry_.window.kernel.product());
  return pixels * geometry_.in_channels * static_cast<int64_t>(sizeof(float));
}

Upcoming Dense::weights_of(const Operands& operands, int64_t panel) const {
  const Share vectors = vectors_of(panel);
  const int64_t vector_bytes =
      routines_->lanes * geometry_.terms() * static_cast<int64_t>(sizeof(float));
  return {reinterpret_cast<uintptr_t>(operands.weight) + vectors.begin * vector_bytes,
          (vectors.end - vectors.begin) * vector_bytes};
}

Upcoming Dense::inputs_of(const Operands& operands, Share pixels) const {
  if (!is_consecutive_) return {};
  return {reinterpret_cast<uintptr_t>(operands.x) + pixels.begin * bytes_per_pixel(),
          (pixels.end - pixels.begin) * bytes_per_pixel()};
}

void Dense::declare_pairs(Kernel& kernel) const {
  if (!paired_) return;
  if (!kernel.name.ends_with(":paired")) kernel.name += ":paired";
  kernel.error_gain = 4;
}

void Dense::describe(KernelInput& x, KernelInput& weight) const {
  x.desc = x_;
  describe_weight(weight);
}

/// The packed weight is [panels, kernel height, kernel width, channels, filters of a panel].
void Dense::describe_weight(KernelInput& weight, bool is_transposed) const {
  const auto pack_panel = [is_transposed](const Dense& dense, const float* from, float* packed,
                                          int64_t panel) {
    const ConvGeometry& sizes = dense.geometry_;
    const int64_t taps = sizes.window.kernel.product();
    const int64_t terms = sizes.terms();
    const Share vectors = dense.vectors_of(panel);
    const int64_t first = vectors.begin * dense.routines_->lanes;
    const int64_t width = vectors.end * dense.routines_->lanes - first;
    const int64_t filters = std::min(width, sizes.out_channels - first);
    if (taps == 1) {
      const Operand<float> matrix =
          is_transposed ? Operand<float>{from, sizes.out_channels} : Operand<float>{from, 1, terms};
      return pack_rows(matrix.from(0, first), terms, filters, packed + first * terms, width);
    }
    for (int64_t term = 0; term < terms; ++term) {
      float* const to =
          packed + first * terms + (term % taps * sizes.in_channels + term / taps) * width;
      for (int64_t i = 0; i < filters; ++i) to[i] = from[(first + i) * terms + term];
      std::fill(to + filters, to + width, 0.0F);
    }
  };
  const auto pack = [pack_panel, dense = *this](const void* from, void* to) {
    const int64_t grain = grain_for(64 * dense.geometry_.terms());
    parallel_for(dense.panels_, grain, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        pack_panel(dense, static_cast<const float*>(from), static_cast<float*>(to), panel);
        if (dense.paired_)
          dense.paired_->scale_panel(dense.vectors_of(panel), static_cast<float*>(to));
      }
    });
  };
  weight.desc.layout = is_transposed ? Layout::ordered(weight.desc.shape, {1, 0})
                                     : Layout::row_major(weight.desc.shape);
  weight.packing = std::make_shared<const Packing>(
      Packing{Form::of<Dense>(panel_vectors_, routines_->lanes, paired_.has_value()),
              packed_bytes(), pack});
}

/// The first row under an output row's windows, counted through all images with their borders.
int64_t Dense::padded_row(int64_t output_row) const {
  const int64_t height = geometry_.output[0];
  return output_row / height * padded_height_ + output_row % height * geometry_.window.stride[0];
}

size_t Dense::scratch_bytes(int64_t band) const {
  if (pairs_) return paired_->staged_bytes(band);
  int64_t copied = normalizes_ ? band : 0;
  if (!is_pointwise_) {
    const Window& window = geometry_.window;
    const int64_t rows = band / unit();
    const int64_t images = std::min(geometry_.batch, ceil_div(rows - 1, geometry_.output[0]) + 1);
    copied = (rows * window.stride[0] + images * window.reach(0)) * padded_width_;
  }
  return pointer_bytes(band) +
         round_up(copied * geometry_.in_channels * sizeof(float), buffer_alignment);
}

void Dense::point_at_pixels(const Operands& operands, Share band, const float** pointers,
                            float* copy) const {
  const Dims& strides = x_.layout.strides;
  const Dims& step = geometry_.window.stride;
  const int64_t channels = geometry_.in_channels;
  const int64_t width = geometry_.output[1];
  for (int64_t row = band.begin / width; row * width < band.end; ++row) {
    const float* line = operands.x + row / geometry_.output[0] * strides[0] +
                        row % geometry_.output[0] * step[0] * strides[2];
    const int64_t end = std::min(width, band.end - row * width);
    for (int64_t column = std::max<int64_t>(band.begin - row * width, 0); column < end; ++column) {
      const float* pixel = line + column * step[1] * strides[3];
      *pointers++ = normalizes_ ? copy : pixel;
      if (!normalizes_) continue;
      routines_->normalize(pixel, operands.scale, operands.shift, channels, operands.bounds, copy);
      copy += channels;
    }
  }
}

/// `from` is null for a row of padding.
void Dense::copy_row(const float* from, float* to) const {
  const int64_t channels = geometry_.in_channels;
  const int64_t left = std::min(geometry_.window.padding[1], padded_width_);
  const int64_t count = from != nullptr ? std::min(geometry_.input[1], padded_width_ - left) : 0;
  std::fill_n(to, left * channels, 0.0F);
  std::fill(to + (left + count) * channels, to + padded_width_ * channels, 0.0F);
  to += left * channels;

  const int64_t channel_step = x_.layout.strides[1];
  const int64_t pixel_step = x_.layout.strides[3];
  if (channel_step == 1 && pixel_step == channels) {
    std::copy_n(from, count * channels, to);
  } else if (channels > few_channels) {
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(from + i * pixel_step, channels, to + i * channels);
  } else {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = 0; i < count; ++i)
        to[i * channels + channel] = from[i * pixel_step + channel * channel_step];
    }
  }
}

void Dense::point_at_windows(const float* x, Share band, const float** pointers,
                             float* copy) const {
  const Window& window = geometry_.window;
  const int64_t width = geometry_.output[1];
  const int64_t row_floats = padded_width_ * geometry_.in_channels;
  const int64_t first = padded_row(band.begin / width);
  const int64_t end = padded_row(band.end / width - 1) + window.reach(0);
  const int64_t top = first % padded_height_ - window.padding[0];
  const int64_t image = first / padded_height_;
  const bool is_in_place = rows_need_no_border_ && top >= 0 &&
                           image == (end - 1) / padded_height_ &&
                           top + end - first <= geometry_.input[0];
  const float* const rows =
      is_in_place ? x + (image * geometry_.input[0] + top) * row_floats : copy;
  for (int64_t row = first; !is_in_place && row < end; ++row) {
    const int64_t inner = row % padded_height_ - window.padding[0];
    const bool is_inside = inner >= 0 && inner < geometry_.input[0];
    copy_row(is_inside
                 ? x + row / padded_height_ * x_.layout.strides[0] + inner * x_.layout.strides[2]
                 : nullptr,
             copy + (row - first) * row_floats);
  }
  const int64_t step = window.stride[1] * geometry_.in_channels;
  const int64_t height = geometry_.output[0];
  const float* line = rows;
  for (int64_t row = band.begin / width, within = row % height; row < band.end / width; ++row) {
    for (int64_t column = 0; column < width; ++column) *pointers++ = line + column * step;
    if (++within == height) within = 0;
    line += (within == 0 ? window.reach(0) : window.stride[0]) * row_floats;
  }
}

/// The terms of `piece` for one output pixel, as `Paired::Rows` gives them.
const float* Dense::gather(const float* x, int64_t pixel, const PairedPiece& piece,
                           float* room) const {
  const int64_t channels = geometry_.in_channels;
  if (is_consecutive_) return x + pixel * channels + piece.first;
  const Window& window = geometry_.window;
  const Dims& strides = x_.layout.strides;
  const int64_t output_row = pixel / geometry_.output[1];
  const int64_t top = window.position(0, output_row % geometry_.output[0], 0);
  const int64_t left = window.position(1, pixel % geometry_.output[1], 0);
  x += output_row / geometry_.output[0] * strides[0];
  const int64_t first_tap = piece.first / channels;
  const int64_t run = std::min(channels, piece.terms);
  int64_t tap_row = first_tap / window.kernel[1];
  int64_t tap_column = first_tap % window.kernel[1];
  bool is_inside = false;
  for (int64_t done = 0; done < piece.terms; done += run) {
    const int64_t row = top + tap_row * window.dilation[0];
    const int64_t column = left + tap_column * window.dilation[1];
    if (++tap_column == window.kernel[1]) {
      tap_column = 0;
      ++tap_row;
    }
    if (row < 0 || row >= geometry_.input[0] || column < 0 || column >= geometry_.input[1]) {
      if (run < piece.terms) std::fill_n(room + done, run, 0.0F);
      continue;
    }
    const float* from = x + row * strides[2] + column * strides[3] + piece.first % channels;
    if (run == piece.terms) return from;
    std::copy_n(from, run, room + done);
    is_inside = true;
  }
  return is_inside ? room : nullptr;
}

void Dense::stage(const Operands& operands, Share pixels, std::byte* scratch,
                  Upcoming upcoming) const {
  if (pairs_) {
    const auto terms_of = [&](int64_t row, const PairedPiece& piece, float* room) -> const float* {
      const float* const terms = gather(operands.x, pixels.begin + row, piece, room);
      if (!normalizes_) return terms;
      routines_->normalize(terms, operands.scale + piece.first, operands.shift + piece.first,
                           piece.terms, operands.bounds, room);
      return room;
    };
    return paired_->stage(terms_of, pixels.end - pixels.begin, scratch, upcoming);
  }
  auto* const pointers = reinterpret_cast<const float**>(scratch);
  auto* const copy = reinterpret_cast<float*>(scratch + pointer_bytes(pixels.end - pixels.begin));
  if (is_pointwise_)
    point_at_pixels(operands, pixels, pointers, copy);
  else
    point_at_windows(operands.x, pixels, pointers, copy);
}

void Dense::stage(Pixels<const float> from, int64_t count, std::byte* scratch) const {
  if (pairs_) {
    const auto terms_of = [&](int64_t row, const PairedPiece& piece, float* /*room*/) {
      return (from + row).data + piece.first;
    };
    return paired_->stage(terms_of, count, scratch, {});
  }
  auto* const pointers = reinterpret_cast<const float**>(scratch);
  for (int64_t i = 0; i < count; ++i) pointers[i] = (from + i).data;
}

void Dense::multiply(const Operands& operands, const Band& band, int64_t panel, Upcoming upcoming,
                     const std::byte* scratch) const {
  multiply_vectors(operands, band, vectors_of(panel), upcoming, scratch);
}

void Dense::multiply_together(const Operands& operands, const Band& band, Share panels,
                              const std::byte* scratch) const {
  const Share own{vectors_of(panels.begin).begin, vectors_of(panels.end - 1).end};
  if (own.end - own.begin == panels_together(band.pixels) * panel_vectors_)
    return multiply_vectors(operands, band, own, {}, scratch);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel)
    multiply(operands, band, panel, {}, scratch);
}

void Dense::multiply_vectors(const Operands& operands, const Band& band, Share own,
                             Upcoming upcoming, const std::byte* scratch) const {
  const int64_t vectors = own.end - own.begin;
  const int64_t column = own.begin * routines_->lanes;
  const int64_t width = vectors * routines_->lanes;
  const int64_t terms = geometry_.terms();
  const bool are_together = vectors > panel_vectors_;
  const int64_t panel_width = std::min(vectors, panel_vectors_) * routines_->lanes;
  const int64_t tiles = are_together ? 1 : ceil_div(band.pixels, routines_->most_pixels[vectors]);
  const int64_t each = band.pixels / tiles;
  const int64_t larger_tiles = band.pixels - each * tiles;
  const int64_t ahead_step = std::min(ceil_div(upcoming.bytes, tiles * terms), cache_line);
  const float* weight = operands.weight + column * terms;

  Tiles job{.filters = std::min(width, geometry_.out_channels - column),
            .y_stride = band.y.stride,
            .ahead = ahead_step > 0 ? upcoming.address : reinterpret_cast<uintptr_t>(weight),
            .ahead_step = ahead_step,
            .panel_stride = panel_width * terms};
  if (pairs_) {
    job.bias = operands.bias != nullptr ? operands.bias + column : nullptr;
    job.addend = band.residual.data != nullptr ? band.residual.data + column : nullptr;
    job.addend_stride = band.residual.stride;
    job.y = band.y.data + column;
    job.bounds = bounds_.value_or(Bounds{});
    return paired_->multiply(operands.weight, own, scratch, band.pixels, job,
                             bounds_ ? Activation{} : activation_, upcoming);
  }
  for (const Piece& piece : pieces_) {
    // Later pieces add to the sums of the earlier ones, which have the bias and the residual.
    const bool is_first = &piece == &pieces_.front();
    const Pixels<const float> addend =
        is_first ? band.residual : Pixels<const float>{band.y.data, band.y.stride};
    job.pixels = reinterpret_cast<const float* const*>(scratch);
    job.offset = piece.offset;
    job.run_stride = piece.run_stride;
    job.runs = piece.runs;
    job.terms = piece.terms;
    job.weight = std::exchange(weight, weight + piece.runs * piece.terms * panel_width);
    job.bias = is_first && operands.bias != nullptr ? operands.bias + column : nullptr;
    job.addend = addend.data != nullptr ? addend.data + column : nullptr;
    job.addend_stride = addend.stride;
    job.y = band.y.data + column;
    if (paired_) job.gains = paired_->gains(operands.weight, &piece - pieces_.data()) + column;
    if (&piece == &pieces_.back()) job.bounds = bounds_.value_or(Bounds{});
    if (larger_tiles > 0) routines_->multiply(each + 1, vectors, larger_tiles, job);
    if (are_together)
      routines_->multiply_together(each, panel_vectors_, job);
    else
      routines_->multiply(each, vectors, tiles - larger_tiles, job);
  }
}

Share Dense::filters_of(Share panels) const {
  return {vectors_of(panels.begin).begin * routines_->lanes,
          std::min(vectors_of(panels.end - 1).end * routines_->lanes, geometry_.out_channels)};
}

void Dense::activate(const Band& band, Share panels) const {
  if (bounds_ || pairs_) return;
  const Share filters = filters_of(panels);
  direct::activate({band.y.data + filters.begin, band.y.stride}, band.pixels,
                   filters.end - filters.begin, activation_);
}

void Dense::multiply(const Operands& operands, const Band& band, bool is_cold,
                     const std::byte* scratch) const {
  for (int64_t panel = 0; panel < panels_; ++panel) {
    multiply(operands, band, panel,
             is_cold && panel + 1 < panels_ ? weights_of(operands, panel + 1) : Upcoming{},
             scratch);
  }
  activate(band, {0, panels_});
}

}  // namespace tenon::native::direct
