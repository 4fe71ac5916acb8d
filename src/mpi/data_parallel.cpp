#include <algorithm>
#include <numeric>

#include "mpi/averaging.hpp"
#include "mpi/copies.hpp"
#include "tenon/autograd.hpp"

namespace tenon::mpi {
namespace {

using Listener = std::function<void(size_t parameter, const NDArray& gradient)>;

void require_samples(std::string_view call, int64_t samples) {
  if (samples >= 0) return;
  throw InvalidArgument(std::string(call) + ": samples must be 0 or more, but is " +
                        std::to_string(samples));
}

std::string describe_model(const NamedArrays& parameters, const DataParallelOptions& options) {
  std::string lines = detail::describe(parameters, "parameter") +
                      detail::describe(options.statistics, "statistic") + "buckets of " +
                      std::to_string(options.bucket_bytes) + " bytes\n";
  if (parameters.empty()) throw InvalidArgument("DataParallel: needs at least one parameter");
  for (const auto& [name, parameter] : parameters) {
    if (!is_floating(parameter.dtype()))
      throw InvalidArgument("DataParallel: the parameter '" + name + "' must be floating");
    if (options.statistics.contains(name))
      throw InvalidArgument("DataParallel: '" + name + "' is both a parameter and a statistic");
  }
  return lines;
}

}  // namespace

class DataParallel::State {
 public:
  State(std::shared_ptr<detail::Channel> channel, const NamedArrays& parameters,
        const DataParallelOptions& options)
      : channel_(std::move(channel)), parameters_(parameters), bucket_bytes_(options.bucket_bytes) {
    constexpr std::string_view call = "DataParallel";
    require_alike(*channel_, call, [&] { return describe_model(parameters, options); });
    object_ = channel_->new_object();
    averaged_ = parameters.arrays();
    for (const auto& [name, array] : options.statistics)
      (is_floating(array.dtype()) ? averaged_ : counters_).push_back(array);
    overwrite(*channel_, call, averaged_);
    overwrite(*channel_, call, counters_);
    std::vector<size_t> order(parameters.size());
    std::iota(order.begin(), order.end(), 0);
    lay_out(order);
  }

  NamedArrays grad(const NDArray& loss, int64_t samples) {
    const auto walk = [&](const Listener& listener) {
      return tenon::grad(loss, parameters_, {.on_gradient = listener});
    };
    if (knows_order_) return exchange("grad", samples, walk);

    // The first walk shows in which order gradients are finished. Nothing is sent until then,
    // since the buckets may decide how MPI orders a sum, and a resumed run must add up alike.
    std::vector<size_t> order;
    NamedArrays gradients;
    const std::vector<double> all_samples = attempt("grad", samples, [&] {
      gradients = walk([&](size_t index, const NDArray& /*gradient*/) { order.push_back(index); });
    });
    if (channel_->size() == 1) return gradients;
    order.resize(parameters_.size());
    channel_->broadcast(order.data(), order.size() * sizeof(size_t),
                        detail::first_with(all_samples));
    lay_out(order);
    knows_order_ = true;
    return average("grad", gradients, samples);
  }

  NamedArrays average(std::string_view call, const NamedArrays& gradients, int64_t samples) {
    if (channel_->size() == 1) {
      Arrays own;
      attempt(call, samples, [&] { own = in_order(gradients); });
      return named(own);
    }
    NamedArrays means = exchange(call, samples, [&](const Listener& listener) {
      const Arrays own = in_order(gradients);
      for (size_t index = 0; index < own.size(); ++index) listener(index, own[index]);
    });
    traffic_.early_buckets = 0;
    return means;
  }

  const Traffic& traffic() const { return traffic_; }

 private:
  /// The statistics go first, since they are ready when the walk begins.
  void lay_out(const std::vector<size_t>& of_parameters) {
    std::vector<size_t> order(averaged_.size() - parameters_.size());
    std::iota(order.begin(), order.end(), parameters_.size());
    order.insert(order.end(), of_parameters.begin(), of_parameters.end());
    layout_.emplace(averaged_, order, bucket_bytes_);
  }

  Arrays in_order(const NamedArrays& gradients) const {
    Arrays all;
    for (const auto& [name, parameter] : parameters_) {
      const std::string title = "average: the gradient of '" + name + "'";
      if (!gradients.contains(name) || !gradients[name].defined())
        throw InvalidArgument(title + " is missing");
      const NDArray& gradient = all.emplace_back(gradients[name]);
      if (gradient.shape() == parameter.shape() && gradient.dtype() == parameter.dtype()) continue;
      throw InvalidArgument(title + " must be " + std::string(to_string(parameter.dtype())) +
                            to_string(parameter.shape()) + ", but is " +
                            std::string(to_string(gradient.dtype())) + to_string(gradient.shape()));
    }
    return all;
  }

  NamedArrays named(const Arrays& gradients) const {
    NamedArrays all;
    for (size_t index = 0; const auto& [name, parameter] : parameters_)
      all[name] = gradients[index++];
    return all;
  }

  /// Runs `work` on the ranks that have samples, and gives each rank's number of them.
  std::vector<double> attempt(std::string_view call, int64_t samples,
                              const std::function<void()>& work) {
    const std::exception_ptr error = detail::error_of([&] {
      require_samples(call, samples);
      if (samples > 0) work();
    });
    std::vector<double> all =
        channel_->roll_call({call, object_, static_cast<double>(samples), error});
    detail::total_samples(call, all);
    return all;
  }

  /// Averages the statistics, and the gradients of which `produce` tells its listener.
  NamedArrays exchange(std::string_view call, int64_t samples,
                       const std::function<void(const Listener&)>& produce) {
    detail::Averaging averaging(*channel_, *layout_,
                                {call, object_, static_cast<double>(samples),
                                 detail::error_of([&] { require_samples(call, samples); })});
    const Arrays means = averaging.finish(detail::error_of([&] {
      if (samples == 0) return;
      for (size_t i = parameters_.size(); i < averaged_.size(); ++i) averaging.add(i, averaged_[i]);
      produce([&](size_t index, const NDArray& gradient) { averaging.add(index, gradient); });
    }));
    traffic_ = averaging.traffic();

    const NoGrad no_grad;
    for (size_t i = parameters_.size(); i < averaged_.size(); ++i) averaged_[i].copy_from(means[i]);
    overwrite(*channel_, call, counters_, averaging.first_with_samples());
    return named(means);
  }

  std::shared_ptr<detail::Channel> channel_;
  int64_t object_ = 0;
  NamedArrays parameters_;
  /// The parameters, and then the floating statistics.
  Arrays averaged_;
  /// The other statistics.
  Arrays counters_;
  size_t bucket_bytes_;
  std::optional<detail::Buckets> layout_;
  bool knows_order_ = false;
  Traffic traffic_;
};

DataParallel::DataParallel(const Group& group, const NamedArrays& parameters,
                           const DataParallelOptions& options)
    : state_(std::make_unique<State>(group.channel_, parameters, options)) {}

DataParallel::~DataParallel() = default;

NamedArrays DataParallel::grad(const NDArray& loss, int64_t samples) {
  return state_->grad(loss, samples);
}

NamedArrays DataParallel::average(const NamedArrays& gradients, int64_t samples) {
  return state_->average("average", gradients, samples);
}

Traffic DataParallel::traffic() const { return state_->traffic(); }

}  // namespace tenon::mpi
