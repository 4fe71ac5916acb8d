// The values of every enum keep their numbers. More may follow them.

#include "harness.hpp"

using namespace tenon;

template <class Enum>
void count_up(std::initializer_list<Enum> values) {
  int number = 0;
  for (const Enum value : values) CHECK(static_cast<int>(value) == number++);
}

PART(enums) {
  count_up({DType::f32, DType::f64, DType::bf16, DType::f16, DType::i8, DType::u8, DType::i32,
            DType::i64, DType::boolean});
  count_up({Request::write, Request::in_place, Request::add, Request::skip});
  count_up({Calibration::min_max, Calibration::percentile, Calibration::entropy});
  count_up({Backend::automatic, Backend::onednn, Backend::native, Backend::reference});
  count_up({Precision::f32, Precision::bf16});
  count_up({Log::warnings, Log::fallback, Log::dispatch});
  count_up({RoiPooling::average, RoiPooling::max});
  count_up({GridPadding::zeros, GridPadding::border, GridPadding::reflection});
  count_up({ScatterReduction::none, ScatterReduction::add, ScatterReduction::multiply,
            ScatterReduction::min, ScatterReduction::max});
  count_up({LossReduction::mean, LossReduction::sum, LossReduction::none});
  count_up({PadMode::constant, PadMode::reflect, PadMode::edge, PadMode::wrap});
  count_up({DepthOrder::blocks_first, DepthOrder::channels_first});
  count_up({Direction::forward, Direction::reverse, Direction::bidirectional});
  count_up({Interpolation::nearest, Interpolation::linear, Interpolation::cubic});
  count_up({Coordinates::automatic, Coordinates::half_pixel, Coordinates::half_pixel_symmetric,
            Coordinates::pytorch_half_pixel, Coordinates::asymmetric, Coordinates::align_corners,
            Coordinates::tf_half_pixel, Coordinates::crop});
  count_up({NearestRounding::floor, NearestRounding::ceil, NearestRounding::half_down,
            NearestRounding::half_up});
  count_up({Attribute::Kind::none, Attribute::Kind::boolean, Attribute::Kind::integer,
            Attribute::Kind::real, Attribute::Kind::text, Attribute::Kind::integers,
            Attribute::Kind::reals});
}
