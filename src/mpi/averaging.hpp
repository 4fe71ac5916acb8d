#pragma once

#include "mpi/channel.hpp"

namespace tenon::mpi::detail {

/// Where each of some arrays lies in flat buckets, which all ranks send in the same order.
struct Buckets {
  struct Bucket {
    DType dtype;  ///< f64 for arrays of f64, and else f32.
    int64_t size = 0;
    size_t arrays = 0;
  };

  struct Place {
    size_t bucket;
    int64_t start;
    Shape shape;
    DType dtype;
  };

  /// Fills them with arrays like these, taken in `order`.
  Buckets(const Arrays& arrays, const std::vector<size_t>& order, size_t bucket_bytes);

  std::vector<Bucket> buckets;
  std::vector<Place> places;
};

/// One weighted mean over the ranks of each array of some Buckets.
///
/// A rank's weight is its share of all samples, which the opening roll call tells. Arrays that come
/// before its end are put aside, so that a rank which is ahead need not wait.
class Averaging {
 public:
  /// `answer.value` is this rank's number of samples.
  Averaging(Channel& channel, const Buckets& layout, const Answer& answer);

  /// Gives this rank's part of an array, in any order. It throws only if the ranks cannot go on.
  void add(size_t index, const NDArray& part);
  /// Gives the means, where a part that never came counts as zeros. Throws on all ranks if `error`
  /// is set on one.
  Arrays finish(std::exception_ptr error);

  const Traffic& traffic() const { return traffic_; }
  /// After `finish`: the first rank that has samples.
  int first_with_samples() const { return first_with_samples_; }

 private:
  /// A bucket in the making.
  struct Load {
    NDArray parts;
    NDArray totals;
    size_t missing;
  };

  void allocate();
  void learn_share();
  void pack(size_t index, const NDArray& part);
  void send_full_buckets();

  Channel& channel_;
  const Buckets& layout_;
  Answer answer_;
  std::vector<Load> loads_;
  std::vector<bool> has_come_;
  std::vector<std::pair<size_t, NDArray>> aside_;
  std::optional<double> share_;
  /// What the opening roll call threw. No bucket is sent then.
  std::exception_ptr refusal_;
  /// What went wrong on this rank since.
  std::exception_ptr error_;
  int first_with_samples_ = 0;
  Traffic traffic_;
};

/// The sum of the ranks' numbers of samples; throws if it is 0.
double total_samples(std::string_view call, const std::vector<double>& samples);
/// The first rank whose number is not 0.
int first_with(const std::vector<double>& samples);

}  // namespace tenon::mpi::detail
