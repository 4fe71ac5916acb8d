#include "backends/native/conv/direct/paired.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native::direct {
namespace {

constexpr int64_t paired_lanes = PairedPiece::line;

}  // namespace

Paired::Paired(int64_t taps, int64_t channels, int64_t vectors, int64_t most_terms)
    : shares_broadcasts_(cpu().shares_broadcasts),
      terms_(taps * channels),
      filters_(vectors * paired_lanes) {
  const auto groups = static_cast<int>(ceil_div(taps, std::max<int64_t>(most_terms / channels, 1)));
  const auto parts = static_cast<int>(ceil_div(channels, most_terms));
  for (int group = 0; group < groups; ++group) {
    const Share own = share_of(taps, group, groups);
    for (int part = 0; part < parts; ++part) {
      const Share terms = share_of((own.end - own.begin) * channels, part, parts);
      pieces_.push_back({own.begin * channels + terms.begin, terms.end - terms.begin});
      row_floats_ += pieces_.back().row_floats();
    }
  }
}

size_t Paired::table_bytes() const { return 2 * pieces_.size() * filters_ * sizeof(float); }

const float* Paired::gains(const float* packed, int64_t piece) const {
  return packed + table_offset(piece) + filters_;
}

void Paired::scale_panel(Share vectors, float* packed) const {
  const int64_t first = vectors.begin * paired_lanes;
  const int64_t width = vectors.end * paired_lanes - first;
  for (int64_t i = 0; i < std::ssize(pieces_); ++i) {
    float* const weight = packed + first * terms_ + pieces_[i].first * width;
    float* const starts = packed + table_offset(i) + first;
    for (int64_t column = 0; column < width; column += paired_lanes) {
      routines_->scale_filters(pieces_[i], weight + column, width, starts + column,
                               starts + filters_ + column);
    }
  }
}

int Paired::tiles_in(int64_t rows) const {
  return static_cast<int>(ceil_div(
      rows, shares_broadcasts_ ? PairedRoutines::most_sharing_rows : PairedRoutines::most_rows));
}

int64_t Paired::flag_bytes(int64_t rows) const {
  return round_up(std::ssize(pieces_) * tiles_in(rows), buffer_alignment);
}

int64_t Paired::tile_floats(int64_t rows) const {
  return rows * row_floats_ + std::ssize(pieces_) * tiles_in(rows) * PairedPiece::head_floats;
}

/// A flag for each piece of each tile tells whether it has more than padding. The staged rows
/// follow as [pieces, tiles], and then room for gathering one tile.
size_t Paired::staged_bytes(int64_t rows) const {
  const int64_t room = PairedRoutines::most_rows * round_up(pieces_[0].terms, paired_lanes);
  return flag_bytes(rows) + (tile_floats(rows) + room) * sizeof(float);
}

void Paired::stage(Rows source, int64_t rows, std::byte* staged, Upcoming upcoming) const {
  auto* is_live = reinterpret_cast<bool*>(staged);
  auto* to = reinterpret_cast<float*>(staged + flag_bytes(rows));
  float* const room = to + tile_floats(rows);
  const int64_t room_stride = round_up(pieces_[0].terms, paired_lanes);
  const int tiles = tiles_in(rows);
  const int64_t lines = upcoming.bytes / terms_ * pieces_[0].terms / 64;
  const int64_t lines_per_row = ceil_div(lines, rows * std::ssize(pieces_));
  for (const PairedPiece& piece : pieces_) {
    for (int tile = 0; tile < tiles; ++tile, ++is_live) {
      const Share own = share_of(rows, tile, tiles);
      const int64_t count = own.end - own.begin;
      std::array<const float*, PairedRoutines::most_rows> x{};
      for (int64_t i = 0; i < count; ++i) {
        x[i] = source(own.begin + i, piece, room + i * room_stride);
        for (int64_t line = 0; line < lines_per_row; ++line, upcoming.address += 64)
          __builtin_prefetch(reinterpret_cast<const void*>(upcoming.address), 0, 2);
      }
      *is_live = std::ranges::any_of(x, [](const float* row) { return row != nullptr; });
      for (int64_t i = 0; *is_live && i < count; ++i) {
        if (x[i] != nullptr) continue;
        std::fill_n(room + i * room_stride, piece.terms, 0.0F);
        x[i] = room + i * room_stride;
      }
      if (*is_live) routines_->stage(piece, x.data(), count, to);
      to += PairedPiece::head_floats + count * piece.row_floats();
    }
  }
}

void Paired::multiply(const float* packed, Share vectors, const std::byte* staged, int64_t rows,
                      const Tiles& job, const Activation& activation, Upcoming upcoming) const {
  constexpr int64_t most_bytes_per_step = 256;
  const int64_t first = vectors.begin * paired_lanes;
  const int64_t width = vectors.end * paired_lanes - first;
  const int tiles = tiles_in(rows);
  const int64_t each = rows / tiles;
  const int64_t larger_tiles = rows % tiles;

  const auto* is_live = reinterpret_cast<const bool*>(staged);
  const auto* x = reinterpret_cast<const float*>(staged + flag_bytes(rows));
  Tiles part = job;
  for (int64_t i = 0; i < std::ssize(pieces_); ++i) {
    const PairedPiece& piece = pieces_[i];
    const bool is_last = i + 1 == std::ssize(pieces_);
    const float* const weight = packed + first * terms_ + piece.first * width;
    const Upcoming next = is_last
                              ? upcoming.part(0, std::ssize(pieces_))
                              : Upcoming{reinterpret_cast<uintptr_t>(weight + piece.terms * width),
                                         pieces_[i + 1].terms * width * int64_t{sizeof(float)}};
    const int64_t steps = tiles * (piece.terms / 6);
    part.ahead = next.bytes > 0 ? next.address : reinterpret_cast<uintptr_t>(weight);
    part.ahead_step = std::min(ceil_div(next.bytes, steps), most_bytes_per_step);
    // Later pieces add to the sums of the earlier ones, which have the bias and the residual.
    part.bias = i == 0 ? job.bias : nullptr;
    part.addend = i == 0 ? job.addend : job.y;
    part.addend_stride = i == 0 ? job.addend_stride : job.y_stride;
    part.y = job.y;
    part.bounds = is_last ? job.bounds : Bounds{};
    const float* const starts = packed + table_offset(i) + first;
    PairedTile tile{.piece = piece,
                    .weight = weight,
                    .weight_stride = width,
                    .starts = starts,
                    .gains = starts + filters_,
                    .activation = is_last && activation ? &activation : nullptr,
                    .shares_broadcasts = shares_broadcasts_};
    for (int64_t index = 0; index < tiles; ++index, ++is_live) {
      tile.rows = each + (index < larger_tiles ? 1 : 0);
      tile.x = *is_live ? x : nullptr;
      routines_->multiply(tile, part);
      x += PairedPiece::head_floats + tile.rows * piece.row_floats();
    }
  }
}

}  // namespace tenon::native::direct
