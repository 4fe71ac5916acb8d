#pragma once

#include "backends/native/norm/channel_loops.hpp"
#include "ops/epilogue.hpp"
#include "ops/norm_geometry.hpp"

namespace tenon::native {

/// The steps of batch norm and group norm, which keep their results in scratch.
///
/// An item is what has statistics of its own: the whole batch, or one image.
template <class T>
class ChannelNorm {
 public:
  /// `pixel_stride` is that of x if its channels are innermost, else 0. It uses all `threads`.
  ChannelNorm(const NormGeometry& geometry, int64_t pixel_stride, int threads);

  /// One item's values, each per channel.
  struct Item {
    double* first;
    double* second;
    T* mean;
    T* variance;
    T* gain;
    T* offset;
    T* dy_gain;
  };

  size_t scratch_bytes() const { return items_ * item_bytes_; }
  Item item(void* scratch, int64_t index = 0, int64_t part = 0) const;

  /// Either gives every item a mean and a variance.
  void measure(const T* x, void* scratch) const;
  void assume(const T* mean, const T* variance, void* scratch) const;

  /// Scale and bias may be null, and y may be x.
  void forward(const T* x, const T* scale, const T* bias, const Activation& activation, T* y,
               void* scratch) const;

  /// Scale and the gradients may be null, and dx may be dy or x.
  struct Backward {
    const T* dy;
    const T* x;
    const T* scale;
    T* dx;
    T* dscale;
    T* dbias;
    bool frozen;
  };
  void backward(const Backward& arrays, void* scratch) const;

 private:
  void for_each_part(FunctionRef<void(int64_t item, int64_t part, Share lines)> body) const;
  /// Fills `first` and `second`, as ChannelSums says, around `mean`.
  void sum(const T* x, const T* dy, void* scratch) const;
  void guess_means(const T* x, const Item& values) const;
  bool settle_moments(const Item& values) const;
  void merge_groups(const Item& values) const;
  void prepare_backward(const Backward& arrays, const Item& values) const;
  /// The elements that one channel has in one item.
  int64_t count() const { return lines_ * array_.length() / array_.channels; }

  ChannelLoops<T> loops_;
  ChannelLines array_;
  int64_t items_;
  int64_t lines_;  ///< Per item.
  int64_t group_size_;
  T epsilon_;
  int threads_;
  int parts_;  ///< Into which an item's lines split, so that all threads have equal work.
  int64_t padded_channels_;
  size_t item_bytes_;
};

}  // namespace tenon::native
