#include "mpi/averaging.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>

#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/settings.hpp"

namespace tenon::mpi::detail {
namespace {

NDArray view_of(const NDArray& bucket, const Buckets::Place& place) {
  return reshape(slice(bucket, 0, place.start, place.start + place.shape.product()), place.shape);
}

}  // namespace

double total_samples(std::string_view call, const std::vector<double>& samples) {
  const double total = std::accumulate(samples.begin(), samples.end(), 0.0);
  if (total == 0) throw InvalidArgument(std::string(call) + ": no rank has a sample");
  return total;
}

int first_with(const std::vector<double>& samples) {
  const auto found = std::ranges::find_if(samples, [](double count) { return count > 0; });
  return static_cast<int>(found - samples.begin());
}

Buckets::Buckets(const Arrays& arrays, const std::vector<size_t>& order, size_t bucket_bytes)
    : places(arrays.size()) {
  std::map<DType, size_t> open;
  for (const size_t index : order) {
    const NDArray& array = arrays[index];
    const DType dtype = array.dtype() == DType::f64 ? DType::f64 : DType::f32;
    const auto [entry, is_new] = open.try_emplace(dtype, buckets.size());
    if (is_new) buckets.push_back({dtype});
    Bucket& bucket = buckets[entry->second];
    places[index] = {entry->second, bucket.size, array.shape(), array.dtype()};
    bucket.size += array.size();
    ++bucket.arrays;
    if (bucket.size * size_of(dtype) >= bucket_bytes) open.erase(entry);
  }
}

Averaging::Averaging(Channel& channel, const Buckets& layout, const Answer& answer)
    : channel_(channel), layout_(layout), answer_(answer), has_come_(layout.places.size()) {
  if (!answer_.error) answer_.error = error_of([&] { allocate(); });
  channel_.begin_roll_call(answer_);
  if (answer_.error) channel_.end_roll_call();
}

void Averaging::allocate() {
  aside_.reserve(layout_.places.size());
  for (const Buckets::Bucket& bucket : layout_.buckets) {
    loads_.push_back(
        {empty({bucket.size}, bucket.dtype), empty({bucket.size}, bucket.dtype), bucket.arrays});
    traffic_.bytes += bucket.size * size_of(bucket.dtype);
  }
}

void Averaging::learn_share() {
  refusal_ = error_of([&] {
    const std::vector<double> samples = channel_.end_roll_call();
    share_ = answer_.value / total_samples(answer_.call, samples);
    first_with_samples_ = first_with(samples);
  });
  if (refusal_) std::rethrow_exception(refusal_);
  for (const auto& [index, part] : aside_) pack(index, part);
  aside_.clear();
}

void Averaging::pack(size_t index, const NDArray& part) {
  const Buckets::Place& place = layout_.places[index];
  Load& load = loads_[place.bucket];
  --load.missing;
  if (error_) return;
  error_ = error_of([&] {
    const NoGrad no_grad;
    const Scope unrounded({.precision = Precision::f32});
    NDArray target = view_of(load.parts, place);
    if (part.defined())
      multiply(part.astype(target.dtype()), *share_, target);
    else
      target.fill(0);
  });
}

void Averaging::send_full_buckets() {
  for (size_t& next = traffic_.buckets; next < loads_.size() && loads_[next].missing == 0; ++next) {
    Load& load = loads_[next];
    channel_.begin_sum(load.parts.strided_data().data, load.totals.mutable_strided_data().data,
                       load.parts.size(), load.parts.dtype());
  }
}

void Averaging::add(size_t index, const NDArray& part) {
  traffic_.early_buckets = traffic_.buckets;
  has_come_[index] = true;
  if (!share_ && channel_.advance()) learn_share();
  if (!share_) {
    aside_.emplace_back(index, part);
    return;
  }
  pack(index, part);
  send_full_buckets();
  channel_.advance();
}

Arrays Averaging::finish(std::exception_ptr error) {
  const auto start = std::chrono::steady_clock::now();
  if (refusal_) std::rethrow_exception(refusal_);
  if (error) error_ = std::move(error);
  if (!share_) learn_share();
  for (size_t index = 0; index < has_come_.size(); ++index) {
    if (!has_come_[index]) pack(index, {});
  }
  send_full_buckets();
  channel_.wait();

  Arrays means;
  const auto unpack = [&] {
    for (Load& load : loads_) load.totals.freeze();
    for (const Buckets::Place& place : layout_.places)
      means.push_back(view_of(loads_[place.bucket].totals, place).astype(place.dtype));
  };
  answer_.error = error_ ? error_ : error_of(unpack);
  channel_.roll_call(answer_);
  traffic_.waited_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return means;
}

}  // namespace tenon::mpi::detail
