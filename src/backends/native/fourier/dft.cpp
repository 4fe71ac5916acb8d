#include "ops/dft.hpp"

#include <algorithm>
#include <bit>

#include "backends/native/fourier/passes.hpp"
#include "backends/native/simd/reals.hpp"
#include "backends/native/team/team.hpp"
#include "runtime/dispatch/cpu.hpp"

namespace tenon::native {
namespace {

/// The factors of n that get a pass each; none if a prime is too large for one.
std::vector<int64_t> radices_of(int64_t n) {
  std::vector<int64_t> radices;
  for (; n % 4 == 0; n /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= largest_radix; ++radix) {
    for (; n % radix == 0; n /= radix) radices.push_back(radix);
  }
  return n == 1 ? radices : std::vector<int64_t>();
}

template <class T>
void append_pair(std::vector<T>& pairs, std::complex<double> number) {
  pairs.insert(pairs.end(), {static_cast<T>(number.real()), static_cast<T>(number.imag())});
}

/// The same numbers with their parts exchanged. Between two of these, a transform is an inverse.
template <class T>
Parts<T> exchanged(Parts<T> numbers) {
  return {numbers.imaginary, numbers.real};
}

/// The forward transform of one length.
///
/// A length with a large prime becomes a convolution with a chirp, as Bluestein found, which is
/// computed by transforms of a longer length that has only small ones.
template <class T>
class Transform {
 public:
  explicit Transform(int64_t length)
      : length_(length), room_(length), radices_(radices_of(length)) {
    if (length > 1 && radices_.empty()) {
      const int64_t least = 2 * length - 1;
      const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
      room_ = round_up(least, power / 8);
      radices_ = radices_of(room_);
    }
    for (int64_t rest = room_; const int64_t radix : radices_) {
      for (int64_t k = 0; k < radix; ++k) append_pair(roots_, root_of_unity(k, radix));
      for (int64_t group = 0; group < rest / radix; ++group) {
        for (int64_t k = 1; k < radix; ++k) append_pair(roots_, root_of_unity(group * k, rest));
      }
      rest /= radix;
    }
    if (room_ != length) prepare_chirp();
  }

  /// The rows that each of the two buffers of `run` must have.
  int64_t room() const { return room_; }
  size_t bytes() const { return (roots_.size() + chirp_.size() + spectrum_.size()) * sizeof(T); }

  /// Transforms the columns of values [length, width], and gives the buffer that has the result.
  Parts<T> run(Parts<T> values, Parts<T> spare, int64_t width) const {
    if (room_ == length_) {
      run_passes(values, spare, width);
      return values;
    }
    loops_.scale(values, chirp_.data(), length_, width);
    for (T* part : {values.real, values.imaginary})
      std::fill(part + length_ * width, part + room_ * width, T{0});
    run_passes(values, spare, width);
    loops_.scale(values, spectrum_.data(), room_, width);
    values = exchanged(values);
    run_passes(values, spare, width);
    loops_.scale(exchanged(values), chirp_.data(), length_, width);
    return exchanged(values);
  }

 private:
  void run_passes(Parts<T>& values, Parts<T>& spare, int64_t width) const {
    const T* roots = roots_.data();
    for (int64_t groups = room_; const int64_t radix : radices_) {
      groups /= radix;
      loops_.pass({radix, groups, width, roots}, values, spare);
      std::swap(values, spare);
      roots += 2 * (radix + groups * (radix - 1));
      width *= radix;
    }
  }

  void prepare_chirp() {
    std::vector<T> memory(4 * room_);
    Parts<T> filter{memory.data(), memory.data() + room_};
    Parts<T> spare = filter + 2 * room_;
    for (int64_t k = 0; k < length_; ++k) {
      const auto turn = static_cast<int64_t>(AnyInteger{k} * k % (2 * length_));
      append_pair(chirp_, root_of_unity(turn, 2 * length_));
      for (const int64_t at : {k, (room_ - k) % room_}) {
        filter.real[at] = chirp_[2 * k] / static_cast<T>(room_);
        filter.imaginary[at] = -chirp_[2 * k + 1] / static_cast<T>(room_);
      }
    }
    run_passes(filter, spare, 1);
    for (int64_t k = 0; k < room_; ++k)
      append_pair(spectrum_, {filter.real[k], filter.imaginary[k]});
  }

  int64_t length_;
  int64_t room_;
  std::vector<int64_t> radices_;
  std::vector<T> roots_;
  std::vector<T> chirp_;
  std::vector<T> spectrum_;  ///< Of the chirp's conjugate, over `room_`.
  FourierLoops<T> loops_ = find_fourier_loops<T>();
};

/// Takes `width` consecutive signals through a transform, as the columns of its buffers.
template <class T>
struct SignalTile {
  void read(const T* x, Parts<T> to) const {
    for (T* part : {to.real, to.imaginary}) std::fill_n(part, g.length * width, T{0});
    const int64_t step = g.inner * g.given_parts;
    for (int64_t column = 0; column < width; ++column) {
      const T* const signal = x + start(column, g.given) * g.given_parts;
      for (int64_t j = 0; j < g.used; ++j) to.real[j * width + column] = signal[j * step];
      for (int64_t j = 0; g.given_parts == 2 && j < g.used; ++j)
        to.imaginary[j * width + column] = signal[j * step + 1];
    }
    for (int64_t j = 1; g.is_mirrored && j < g.used && 2 * j < g.length; ++j) {
      std::copy_n(to.real + j * width, width, to.real + (g.length - j) * width);
      std::transform(to.imaginary + j * width, to.imaginary + (j + 1) * width,
                     to.imaginary + (g.length - j) * width, std::negate());
    }
  }

  void write(Parts<T> from, T gain, T* y) const {
    // The first and the middle frequency of a real signal are real. Rounding errors there would
    // decide between phases of pi and minus pi.
    for (int64_t k = 0; g.given_parts == 1 && k < g.length; k += g.length / (2 - g.length % 2))
      std::fill_n(from.imaginary + k * width, width, T{0});
    const int64_t step = g.inner * g.result_parts;
    for (int64_t column = 0; column < width; ++column) {
      T* const signal = y + start(column, g.results) * g.result_parts;
      for (int64_t k = 0; k < g.results; ++k) {
        signal[k * step] = gain * from.real[k * width + column];
        if (g.result_parts == 2) signal[k * step + 1] = gain * from.imaginary[k * width + column];
      }
    }
  }

  int64_t start(int64_t column, int64_t values) const {
    return (first + column) / g.inner * values * g.inner + (first + column) % g.inner;
  }

  const DftGeometry& g;
  int64_t first;
  int64_t width;
};

template <class T>
Kernel prepare_dft(const Dft& op, const Call& call) {
  const DftGeometry g(call.inputs[0].shape, op.options);
  const auto transform = std::make_shared<const Transform<T>>(g.length);
  const int64_t signals = g.outer * g.inner;
  // As many signals as fill a vector, unless fewer fill the cache. Each has two buffers of pairs.
  const int64_t signal_bytes = 4 * transform->room() * static_cast<int64_t>(sizeof(T));
  const int64_t fitting = std::max<int64_t>(cpu().cache_share(0.75) / signal_bytes, 1);
  const int64_t width =
      std::min({signals, int64_t{cpu().lanes()},
                static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(fitting)))});
  const int64_t tiles = ceil_div(signals, width);
  const auto threads = static_cast<int>(
      std::min<int64_t>(threads_for(call, op.flops(call.inputs, call.outputs)), tiles));
  // The extra line keeps the four parts out of each other's sets in the cache.
  const int64_t part = round_up(transform->room() * width, 16) + 16;

  Kernel kernel = call.row_major_kernel(transform->room() == g.length ? "stockham" : "bluestein");
  kernel.held_bytes = transform->bytes();
  kernel.scratch_bytes = threads * 4 * part * sizeof(T);
  kernel.run = [=, inverse = op.options.inverse](const Buffers& buffers) {
    share_out(threads, tiles, [&](int thread, Share own) {
      T* const memory = static_cast<T*>(buffers.scratch) + thread * 4 * part;
      const Parts<T> values{memory, memory + part};
      for (int64_t first = own.begin * width; first < own.end * width; first += width) {
        const SignalTile<T> tile{g, first, std::min(width, signals - first)};
        tile.read(buffers.in<T>(0), inverse ? exchanged(values) : values);
        const Parts<T> result = transform->run(values, values + 2 * part, tile.width);
        tile.write(inverse ? exchanged(result) : result, inverse ? 1 / static_cast<T>(g.length) : 1,
                   buffers.out<T>());
      }
    });
  };
  return kernel;
}

}  // namespace

void implement_dft(Registry& registry) {
  offer_for_reals<prepare_dft<float>, prepare_dft<double>>(registry);
}

}  // namespace tenon::native
