// The fields of every struct keep their names, types, order and defaults. More may follow them.

#include "harness.hpp"

using namespace tenon;

template <class... Fields, class Struct>
void in_order(const Struct& by_name, std::type_identity_t<Fields> Struct::*... fields) {
  const Struct by_position{Fields()...};
  // Nothing lies between them, where it would take the value that is meant for the next.
  const char* const start = reinterpret_cast<const char*>(&by_name);
  size_t end = 0;
  const auto follows = [&]<class T>(const T& field) {
    const size_t offset = reinterpret_cast<const char*>(&field) - start;
    const bool is_next = offset >= end && offset - end < alignof(T);
    end = offset + sizeof(T);
    return is_next;
  };
  CHECK((follows(by_name.*fields) && ...));
}

PART(structs) {
  in_order<NDArray, bool, Arrays>(GradOptions{.output_gradient = {}, .keep_graph = {},
      .accumulate_into = {}}, &GradOptions::output_gradient, &GradOptions::keep_graph,
      &GradOptions::accumulate_into);
  CHECK(GradOptions().keep_graph == false);
  in_order<NamedArrays, std::vector<Optimizer*>, std::vector<Generator*>>(
      TrainingState{.model = {}, .optimizers = {}, .generators = {}}, &TrainingState::model,
      &TrainingState::optimizers, &TrainingState::generators);
  in_order<Settings, bool, bool, size_t, std::vector<std::string>, std::vector<size_t>>(
      CompileOptions{.settings = {}, .exact_nan = {}, .fuse = {}, .max_programs = {},
      .keep_f32 = {}, .static_inputs = {}}, &CompileOptions::settings, &CompileOptions::exact_nan,
      &CompileOptions::fuse, &CompileOptions::max_programs, &CompileOptions::keep_f32,
      &CompileOptions::static_inputs);
  CHECK(CompileOptions().exact_nan == false && CompileOptions().fuse == true &&
        CompileOptions().max_programs == 32);
  in_order<std::vector<ArraySpec>, size_t, size_t, size_t>(ProgramInfo{.outputs = {}, .steps = {},
      .arena_bytes = {}, .weight_bytes = {}}, &ProgramInfo::outputs, &ProgramInfo::steps,
      &ProgramInfo::arena_bytes, &ProgramInfo::weight_bytes);
  CHECK(ProgramInfo().steps == 0 && ProgramInfo().arena_bytes == 0 &&
        ProgramInfo().weight_bytes == 0);
  in_order<Dims, std::shared_ptr<const void>, bool>(BorrowOptions{.strides = Dims(), .owner = {},
      .read_only = {}}, &BorrowOptions::strides, &BorrowOptions::owner, &BorrowOptions::read_only);
  CHECK(BorrowOptions().read_only == false);
  in_order<Dims, int, int>(Layout{.strides = Dims(), .block_axis = {}, .block_size = {}},
      &Layout::strides, &Layout::block_axis, &Layout::block_size);
  CHECK(Layout().block_axis == -1 && Layout().block_size == 1);
  in_order<uint64_t, uint64_t, uint64_t, size_t, size_t>(CacheStats{.hits = {}, .misses = {},
      .evictions = {}, .entries = {}, .bytes = {}}, &CacheStats::hits, &CacheStats::misses,
      &CacheStats::evictions, &CacheStats::entries, &CacheStats::bytes);
  CHECK(CacheStats().hits == 0 && CacheStats().misses == 0 && CacheStats().evictions == 0 &&
        CacheStats().entries == 0 && CacheStats().bytes == 0);
  in_order<std::optional<size_t>, std::optional<size_t>, std::optional<size_t>>(
      CacheLimits{.bytes = {}, .entries = {}, .onednn_entries = {}}, &CacheLimits::bytes,
      &CacheLimits::entries, &CacheLimits::onednn_entries);
  in_order<size_t, size_t, size_t, size_t, uint64_t, uint64_t>(MemoryStats{.live_bytes = {},
      .peak_bytes = {}, .pooled_bytes = {}, .packed_bytes = {}, .allocations = {},
      .weights_packed = {}}, &MemoryStats::live_bytes, &MemoryStats::peak_bytes,
      &MemoryStats::pooled_bytes, &MemoryStats::packed_bytes, &MemoryStats::allocations,
      &MemoryStats::weights_packed);
  CHECK(MemoryStats().live_bytes == 0 && MemoryStats().peak_bytes == 0 &&
        MemoryStats().pooled_bytes == 0 && MemoryStats().packed_bytes == 0 &&
        MemoryStats().allocations == 0 && MemoryStats().weights_packed == 0);
  in_order<void*, Dims>(StridedData{.data = {}, .strides = Dims()}, &StridedData::data,
      &StridedData::strides);
  CHECK(StridedData().data == nullptr);
  in_order<Backend, std::string>(Refusal{.backend = {}, .reason = {}}, &Refusal::backend,
      &Refusal::reason);
  CHECK(Refusal().backend == Backend::automatic);
  in_order<std::string, std::string, std::string, std::string, std::string, Backend, std::string,
      std::vector<Refusal>, bool, int64_t, size_t, double, double, double, bool>(
      CallReport{.op = {}, .attributes = {}, .inputs = {}, .name = {}, .tag = {}, .backend = {},
      .implementation = {}, .refusals = {}, .cache_hit = {}, .elements = {}, .bytes_reordered = {},
      .flops = {}, .start_seconds = {}, .seconds = {}, .tuned = {}}, &CallReport::op,
      &CallReport::attributes, &CallReport::inputs, &CallReport::name, &CallReport::tag,
      &CallReport::backend, &CallReport::implementation, &CallReport::refusals,
      &CallReport::cache_hit, &CallReport::elements, &CallReport::bytes_reordered,
      &CallReport::flops, &CallReport::start_seconds, &CallReport::seconds, &CallReport::tuned);
  CHECK(CallReport().backend == Backend::automatic && CallReport().cache_hit == false &&
        CallReport().elements == 0 && CallReport().bytes_reordered == 0 && CallReport().flops == 0
        && CallReport().start_seconds == 0 && CallReport().seconds == 0 &&
        CallReport().tuned == false);
  in_order<std::string, std::string, Backend, std::string, int64_t, int64_t, size_t, double, double,
      bool>(ProfileRow{.name = {}, .op = {}, .backend = {}, .implementation = {}, .calls = {},
      .cache_hits = {}, .bytes_reordered = {}, .flops = {}, .seconds = {}, .tuned = {}},
      &ProfileRow::name, &ProfileRow::op, &ProfileRow::backend, &ProfileRow::implementation,
      &ProfileRow::calls, &ProfileRow::cache_hits, &ProfileRow::bytes_reordered, &ProfileRow::flops,
      &ProfileRow::seconds, &ProfileRow::tuned);
  CHECK(ProfileRow().backend == Backend::automatic && ProfileRow().calls == 0 &&
        ProfileRow().cache_hits == 0 && ProfileRow().bytes_reordered == 0 && ProfileRow().flops == 0
        && ProfileRow().seconds == 0 && ProfileRow().tuned == false);
  in_order<int64_t, std::string>(Dimension{.size = {}, .name = {}}, &Dimension::size,
      &Dimension::name);
  CHECK(Dimension().size == -1);
  in_order<std::string, std::optional<DType>, std::optional<std::vector<Dimension>>, std::string>(
      ValueInfo{.name = {}, .dtype = {}, .shape = {}, .type = {}}, &ValueInfo::name,
      &ValueInfo::dtype, &ValueInfo::shape, &ValueInfo::type);
  in_order<std::string, std::string, int64_t, std::map<std::string, int64_t>,
      std::vector<ValueInfo>, std::vector<ValueInfo>, std::map<std::string, int64_t>,
      std::vector<std::string>, size_t>(ModelInfo{.name = {}, .producer = {}, .ir_version = {},
      .opsets = {}, .inputs = {}, .outputs = {}, .operators = {}, .unsupported = {},
      .weight_bytes = {}}, &ModelInfo::name, &ModelInfo::producer, &ModelInfo::ir_version,
      &ModelInfo::opsets, &ModelInfo::inputs, &ModelInfo::outputs, &ModelInfo::operators,
      &ModelInfo::unsupported, &ModelInfo::weight_bytes);
  CHECK(ModelInfo().ir_version == 0 && ModelInfo().weight_bytes == 0);
  in_order<std::optional<Backend>, std::optional<int>, std::optional<bool>, std::optional<bool>,
      std::optional<bool>, std::optional<Precision>, bool, bool, size_t, std::vector<std::string>,
      bool, std::string>(ModelOptions{.backend = {}, .threads = {}, .strict = {},
      .flush_denormals = {}, .winograd = {}, .precision = {}, .exact_nan = {}, .fuse = {},
      .max_programs = {}, .keep_f32 = {}, .compile = {}, .data_folder = {}}, &ModelOptions::backend,
      &ModelOptions::threads, &ModelOptions::strict, &ModelOptions::flush_denormals,
      &ModelOptions::winograd, &ModelOptions::precision, &ModelOptions::exact_nan,
      &ModelOptions::fuse, &ModelOptions::max_programs, &ModelOptions::keep_f32,
      &ModelOptions::compile, &ModelOptions::data_folder);
  CHECK(ModelOptions().exact_nan == false && ModelOptions().fuse == true &&
        ModelOptions().max_programs == 32 && ModelOptions().compile == true);
  in_order<Calibration, double, std::vector<std::string>, std::function<void(size_t done, size_t
      total)>>(QuantizeOptions{.calibration = {}, .percentile = {}, .keep_f32 = {},
      .progress = {}}, &QuantizeOptions::calibration, &QuantizeOptions::percentile,
      &QuantizeOptions::keep_f32, &QuantizeOptions::progress);
  CHECK(QuantizeOptions().calibration == Calibration::percentile &&
        QuantizeOptions().percentile == 99.999);
  in_order<size_t, size_t, size_t, size_t, size_t>(QuantizeSummary{.calibrated = {}, .dynamic = {},
      .weight_only = {}, .kept = {}, .file_bytes = {}}, &QuantizeSummary::calibrated,
      &QuantizeSummary::dynamic, &QuantizeSummary::weight_only, &QuantizeSummary::kept,
      &QuantizeSummary::file_bytes);
  CHECK(QuantizeSummary().calibrated == 0 && QuantizeSummary().dynamic == 0 &&
        QuantizeSummary().weight_only == 0 && QuantizeSummary().kept == 0 &&
        QuantizeSummary().file_bytes == 0);
  in_order<std::string, std::vector<std::string>, std::vector<std::string>, Attributes,
      std::vector<Backend>, bool>(OperatorInfo{.name = {}, .inputs = {}, .outputs = {},
      .attributes = {}, .backends = {}, .differentiable = {}}, &OperatorInfo::name,
      &OperatorInfo::inputs, &OperatorInfo::outputs, &OperatorInfo::attributes,
      &OperatorInfo::backends, &OperatorInfo::differentiable);
  CHECK(OperatorInfo().differentiable == false);
  in_order<Shape, DType>(ArraySpec{.shape = Dims(), .dtype = {}}, &ArraySpec::shape,
      &ArraySpec::dtype);
  CHECK(ArraySpec().dtype == DType::f32);
  in_order<std::string, std::vector<std::string>, std::vector<std::string>, Attributes,
      std::function<std::vector<ArraySpec>(const std::vector<ArraySpec>& inputs, const
      Attributes&)>, CustomOperator::Kernel, CustomOperator::Kernel, std::function<Arrays(const
      Arrays& inputs, const Arrays& outputs, const Arrays& output_gradients, const Attributes&)>>(
      CustomOperator{.name = {}, .inputs = {}, .outputs = {}, .attributes = {}, .infer = {},
      .kernel = {}, .reference = {}, .gradient = {}}, &CustomOperator::name,
      &CustomOperator::inputs, &CustomOperator::outputs, &CustomOperator::attributes,
      &CustomOperator::infer, &CustomOperator::kernel, &CustomOperator::reference,
      &CustomOperator::gradient);
  in_order<std::optional<Backend>, std::optional<int>, std::optional<bool>, std::optional<bool>,
      std::optional<Log>, std::optional<bool>, std::optional<bool>, std::optional<Precision>>(
      Settings{.backend = {}, .threads = {}, .check = {}, .strict = {}, .log = {},
      .flush_denormals = {}, .winograd = {}, .precision = {}}, &Settings::backend,
      &Settings::threads, &Settings::check, &Settings::strict, &Settings::log,
      &Settings::flush_denormals, &Settings::winograd, &Settings::precision);
  in_order<std::string, std::string, std::vector<std::string>, int, std::string, std::string,
      std::string, bool, bool>(SystemInfo{.version = {}, .cpu = {}, .cpu_features = {},
      .threads = {}, .onednn = {}, .blas = {}, .simd = {}, .fast_bf16 = {}, .fast_int8 = {}},
      &SystemInfo::version, &SystemInfo::cpu, &SystemInfo::cpu_features, &SystemInfo::threads,
      &SystemInfo::onednn, &SystemInfo::blas, &SystemInfo::simd, &SystemInfo::fast_bf16,
      &SystemInfo::fast_int8);
  CHECK(SystemInfo().threads == 0 && SystemInfo().fast_bf16 == false &&
        SystemInfo().fast_int8 == false);
  in_order<double, double>(TuningOptions{.seconds_per_call = {}, .min_speedup = {}},
      &TuningOptions::seconds_per_call, &TuningOptions::min_speedup);
  CHECK(TuningOptions().seconds_per_call == 0.25 && TuningOptions().min_speedup == 1.05);
  in_order<std::string, bool, Backend, std::string, int, double, std::string, double>(
      TuningChoice{.call = {}, .replaces_default = {}, .backend = {}, .implementation = {},
      .threads = {}, .seconds = {}, .default_implementation = {}, .default_seconds = {}},
      &TuningChoice::call, &TuningChoice::replaces_default, &TuningChoice::backend,
      &TuningChoice::implementation, &TuningChoice::threads, &TuningChoice::seconds,
      &TuningChoice::default_implementation, &TuningChoice::default_seconds);
  CHECK(TuningChoice().replaces_default == false && TuningChoice().backend == Backend::automatic &&
        TuningChoice().threads == 0 && TuningChoice().seconds == 0 &&
        TuningChoice().default_seconds == 0);
  in_order<double, double>(HardSigmoidOptions{.alpha = {}, .beta = {}}, &HardSigmoidOptions::alpha,
      &HardSigmoidOptions::beta);
  CHECK(HardSigmoidOptions().alpha == 1.0 / 6 && HardSigmoidOptions().beta == 0.5);
  in_order<std::optional<double>, std::optional<double>>(ClipOptions{.min = {}, .max = {}},
      &ClipOptions::min, &ClipOptions::max);
  in_order<bool, std::optional<double>, double, int64_t>(AttentionOptions{.causal = {},
      .scale = {}, .soft_cap = {}, .causal_offset = {}}, &AttentionOptions::causal,
      &AttentionOptions::scale, &AttentionOptions::soft_cap, &AttentionOptions::causal_offset);
  CHECK(AttentionOptions().causal == false && AttentionOptions().soft_cap == 0 &&
        AttentionOptions().causal_offset == 0);
  in_order<NDArray, NDArray, NDArray>(AttentionGradients{.query = {}, .key = {}, .value = {}},
      &AttentionGradients::query, &AttentionGradients::key, &AttentionGradients::value);
  in_order<Output, Output, Output>(AttentionGradientOutputs{.query = {}, .key = {}, .value = {}},
      &AttentionGradientOutputs::query, &AttentionGradientOutputs::key,
      &AttentionGradientOutputs::value);
  in_order<Dims, Dims, Dims, Dims, int64_t>(ConvOptions{.stride = Dims(), .padding = Dims(),
      .padding_end = Dims(), .dilation = Dims(), .groups = {}}, &ConvOptions::stride,
      &ConvOptions::padding, &ConvOptions::padding_end, &ConvOptions::dilation,
      &ConvOptions::groups);
  CHECK(ConvOptions().groups == 1);
  in_order<bool, bool>(CumsumOptions{.exclusive = {}, .reverse = {}}, &CumsumOptions::exclusive,
      &CumsumOptions::reverse);
  CHECK(CumsumOptions().exclusive == false && CumsumOptions().reverse == false);
  in_order<Dims, Dims, Dims, Dims, Dims, int64_t>(DeconvOptions{.stride = Dims(),
      .padding = Dims(), .padding_end = Dims(), .output_padding = Dims(), .dilation = Dims(),
      .groups = {}}, &DeconvOptions::stride, &DeconvOptions::padding, &DeconvOptions::padding_end,
      &DeconvOptions::output_padding, &DeconvOptions::dilation, &DeconvOptions::groups);
  CHECK(DeconvOptions().groups == 1);
  in_order<double, std::optional<double>, std::optional<int64_t>, bool>(
      SuppressionOptions{.iou_threshold = {}, .score_threshold = {}, .max_per_class = {},
      .centered = {}}, &SuppressionOptions::iou_threshold, &SuppressionOptions::score_threshold,
      &SuppressionOptions::max_per_class, &SuppressionOptions::centered);
  CHECK(SuppressionOptions().iou_threshold == 0.5 && SuppressionOptions().centered == false);
  in_order<Dims, double, int64_t, bool, RoiPooling>(RoiAlignOptions{.size = Dims(),
      .spatial_scale = {}, .sampling_ratio = {}, .aligned = {}, .pooling = {}},
      &RoiAlignOptions::size, &RoiAlignOptions::spatial_scale, &RoiAlignOptions::sampling_ratio,
      &RoiAlignOptions::aligned, &RoiAlignOptions::pooling);
  CHECK(RoiAlignOptions().size == Dims({1, 1}) && RoiAlignOptions().spatial_scale == 1 &&
        RoiAlignOptions().sampling_ratio == 0 && RoiAlignOptions().aligned == true &&
        RoiAlignOptions().pooling == RoiPooling::average);
  in_order<Interpolation, GridPadding, bool>(GridSampleOptions{.mode = {}, .padding_mode = {},
      .align_corners = {}}, &GridSampleOptions::mode, &GridSampleOptions::padding_mode,
      &GridSampleOptions::align_corners);
  CHECK(GridSampleOptions().mode == Interpolation::linear &&
        GridSampleOptions().padding_mode == GridPadding::zeros &&
        GridSampleOptions().align_corners == false);
  in_order<int64_t, ScatterReduction>(ScatterOptions{.axis = {}, .reduction = {}},
      &ScatterOptions::axis, &ScatterOptions::reduction);
  CHECK(ScatterOptions().axis == 0 && ScatterOptions().reduction == ScatterReduction::none);
  in_order<int64_t, DType, bool>(OneHotOptions{.axis = {}, .dtype = {}, .allow_out_of_range = {}},
      &OneHotOptions::axis, &OneHotOptions::dtype, &OneHotOptions::allow_out_of_range);
  CHECK(OneHotOptions().axis == -1 && OneHotOptions().dtype == DType::f32 &&
        OneHotOptions().allow_out_of_range == false);
  in_order<int64_t, double>(L2NormalizeOptions{.axis = {}, .epsilon = {}},
      &L2NormalizeOptions::axis, &L2NormalizeOptions::epsilon);
  CHECK(L2NormalizeOptions().axis == -1 && L2NormalizeOptions().epsilon == 1e-12);
  in_order<NDArray, NDArray, NDArray>(LayerGradients{.x = {}, .weight = {}, .bias = {}},
      &LayerGradients::x, &LayerGradients::weight, &LayerGradients::bias);
  in_order<Output, Output, Output>(LayerGradientOutputs{.x = {}, .weight = {}, .bias = {}},
      &LayerGradientOutputs::x, &LayerGradientOutputs::weight, &LayerGradientOutputs::bias);
  in_order<LossReduction, int64_t, double>(CrossEntropyOptions{.reduction = {}, .ignore_index = {},
      .label_smoothing = {}}, &CrossEntropyOptions::reduction, &CrossEntropyOptions::ignore_index,
      &CrossEntropyOptions::label_smoothing);
  CHECK(CrossEntropyOptions().reduction == LossReduction::mean &&
        CrossEntropyOptions().ignore_index == -100 && CrossEntropyOptions().label_smoothing == 0);
  in_order<LossReduction>(MseLossOptions{.reduction = {}}, &MseLossOptions::reduction);
  CHECK(MseLossOptions().reduction == LossReduction::mean);
  in_order<NDArray, NDArray, NDArray>(NormGradients{.x = {}, .scale = {}, .bias = {}},
      &NormGradients::x, &NormGradients::scale, &NormGradients::bias);
  in_order<Output, Output, Output>(NormGradientOutputs{.x = {}, .scale = {}, .bias = {}},
      &NormGradientOutputs::x, &NormGradientOutputs::scale, &NormGradientOutputs::bias);
  in_order<int64_t, double, double>(BatchNormOptions{.axis = {}, .epsilon = {}, .momentum = {}},
      &BatchNormOptions::axis, &BatchNormOptions::epsilon, &BatchNormOptions::momentum);
  CHECK(BatchNormOptions().axis == 1 && BatchNormOptions().epsilon == 1e-5 &&
        BatchNormOptions().momentum == 0.1);
  in_order<NDArray, NDArray, NDArray>(BatchNormResult{.y = {}, .mean = {}, .variance = {}},
      &BatchNormResult::y, &BatchNormResult::mean, &BatchNormResult::variance);
  in_order<int64_t, double>(LayerNormOptions{.axis = {}, .epsilon = {}}, &LayerNormOptions::axis,
      &LayerNormOptions::epsilon);
  CHECK(LayerNormOptions().axis == -1 && LayerNormOptions().epsilon == 1e-5);
  in_order<int64_t, double>(GroupNormOptions{.groups = {}, .epsilon = {}},
      &GroupNormOptions::groups, &GroupNormOptions::epsilon);
  CHECK(GroupNormOptions().groups == 1 && GroupNormOptions().epsilon == 1e-5);
  in_order<double>(InstanceNormOptions{.epsilon = {}}, &InstanceNormOptions::epsilon);
  CHECK(InstanceNormOptions().epsilon == 1e-5);
  in_order<int64_t, double, double, double>(LrnOptions{.size = {}, .alpha = {}, .beta = {},
      .k = {}}, &LrnOptions::size, &LrnOptions::alpha, &LrnOptions::beta, &LrnOptions::k);
  CHECK(LrnOptions().size == 5 && LrnOptions().alpha == 1e-4 && LrnOptions().beta == 0.75 &&
        LrnOptions().k == 1);
  in_order<Dims, Dims, PadMode, double>(PadOptions{.padding = Dims(), .padding_end = Dims(),
      .mode = {}, .value = {}}, &PadOptions::padding, &PadOptions::padding_end, &PadOptions::mode,
      &PadOptions::value);
  CHECK(PadOptions().mode == PadMode::constant && PadOptions().value == 0);
  in_order<Dims, Dims, Dims, Dims, Dims, bool, bool>(PoolOptions{.kernel = Dims(),
      .stride = Dims(), .padding = Dims(), .padding_end = Dims(), .dilation = Dims(),
      .ceil_mode = {}, .count_padding = {}}, &PoolOptions::kernel, &PoolOptions::stride,
      &PoolOptions::padding, &PoolOptions::padding_end, &PoolOptions::dilation,
      &PoolOptions::ceil_mode, &PoolOptions::count_padding);
  CHECK(PoolOptions().ceil_mode == false && PoolOptions().count_padding == true);
  in_order<NDArray, NDArray>(MaxPoolResult{.y = {}, .indices = {}}, &MaxPoolResult::y,
      &MaxPoolResult::indices);
  in_order<int64_t, int64_t>(AffineOptions{.axis = {}, .block_size = {}}, &AffineOptions::axis,
      &AffineOptions::block_size);
  CHECK(AffineOptions().axis == 1 && AffineOptions().block_size == 0);
  in_order<NDArray, NDArray, NDArray>(QuantizedArray{.values = {}, .scale = {}, .zero_point = {}},
      &QuantizedArray::values, &QuantizedArray::scale, &QuantizedArray::zero_point);
  in_order<NDArray, NDArray, NDArray, NDArray, NDArray, NDArray, NDArray, NDArray, NDArray,
      NDArray>(Quantization{.x_scale = {}, .x_zero_point = {}, .weight_scale = {},
      .weight_zero_point = {}, .bias = {}, .residual = {}, .residual_scale = {},
      .residual_zero_point = {}, .y_scale = {}, .y_zero_point = {}}, &Quantization::x_scale,
      &Quantization::x_zero_point, &Quantization::weight_scale, &Quantization::weight_zero_point,
      &Quantization::bias, &Quantization::residual, &Quantization::residual_scale,
      &Quantization::residual_zero_point, &Quantization::y_scale, &Quantization::y_zero_point);
  in_order<NDArray, NDArray, NDArray, NDArray>(RecurrentWeights{.input = {}, .recurrent = {},
      .bias = {}, .peepholes = {}}, &RecurrentWeights::input, &RecurrentWeights::recurrent,
      &RecurrentWeights::bias, &RecurrentWeights::peepholes);
  in_order<NDArray, NDArray>(RecurrentState{.hidden = {}, .cell = {}}, &RecurrentState::hidden,
      &RecurrentState::cell);
  in_order<Direction, RecurrentState, NDArray, std::optional<double>, bool, bool, bool>(
      RecurrentOptions{.direction = {}, .initial = {}, .lengths = {}, .clip = {}, .batch_first = {},
      .linear_before_reset = {}, .couple_gates = {}}, &RecurrentOptions::direction,
      &RecurrentOptions::initial, &RecurrentOptions::lengths, &RecurrentOptions::clip,
      &RecurrentOptions::batch_first, &RecurrentOptions::linear_before_reset,
      &RecurrentOptions::couple_gates);
  CHECK(RecurrentOptions().direction == Direction::forward &&
        RecurrentOptions().batch_first == false && RecurrentOptions().linear_before_reset == false
        && RecurrentOptions().couple_gates == false);
  in_order<NDArray, RecurrentState>(RecurrentResult{.y = {}, .state = {}}, &RecurrentResult::y,
      &RecurrentResult::state);
  in_order<Dims, bool>(ReduceOptions{.axes = Dims(), .keep_dims = {}}, &ReduceOptions::axes,
      &ReduceOptions::keep_dims);
  CHECK(ReduceOptions().keep_dims == false);
  in_order<Dims, bool, bool>(ArgReduceOptions{.axes = Dims(), .keep_dims = {}, .last = {}},
      &ArgReduceOptions::axes, &ArgReduceOptions::keep_dims, &ArgReduceOptions::last);
  CHECK(ArgReduceOptions().keep_dims == false && ArgReduceOptions().last == false);
  in_order<std::vector<double>, std::vector<double>, double>(CropRegion{.start = {}, .end = {},
      .fill = {}}, &CropRegion::start, &CropRegion::end, &CropRegion::fill);
  CHECK(CropRegion().fill == 0);
  in_order<Dims, std::vector<double>, Interpolation, Coordinates, NearestRounding, Dims, bool, bool,
      double, CropRegion>(ResizeOptions{.size = Dims(), .scale = {}, .mode = {}, .coordinates = {},
      .rounding = {}, .axes = Dims(), .antialias = {}, .exclude_outside = {},
      .cubic_coefficient = {}, .crop = {}}, &ResizeOptions::size, &ResizeOptions::scale,
      &ResizeOptions::mode, &ResizeOptions::coordinates, &ResizeOptions::rounding,
      &ResizeOptions::axes, &ResizeOptions::antialias, &ResizeOptions::exclude_outside,
      &ResizeOptions::cubic_coefficient, &ResizeOptions::crop);
  CHECK(ResizeOptions().mode == Interpolation::nearest &&
        ResizeOptions().coordinates == Coordinates::automatic &&
        ResizeOptions().rounding == NearestRounding::floor && ResizeOptions().antialias == false &&
        ResizeOptions().exclude_outside == false && ResizeOptions().cubic_coefficient == -0.75);
  in_order<int64_t, bool>(TopKOptions{.axis = {}, .largest = {}}, &TopKOptions::axis,
      &TopKOptions::largest);
  CHECK(TopKOptions().axis == -1 && TopKOptions().largest == true);
  in_order<NDArray, NDArray>(TopKResult{.values = {}, .indices = {}}, &TopKResult::values,
      &TopKResult::indices);
  in_order<double, double, bool>(SgdOptions{.momentum = {}, .weight_decay = {}, .nesterov = {}},
      &SgdOptions::momentum, &SgdOptions::weight_decay, &SgdOptions::nesterov);
  CHECK(SgdOptions().momentum == 0 && SgdOptions().weight_decay == 0 &&
        SgdOptions().nesterov == false);
  in_order<double, double, double, double>(AdamWOptions{.beta1 = {}, .beta2 = {}, .epsilon = {},
      .weight_decay = {}}, &AdamWOptions::beta1, &AdamWOptions::beta2, &AdamWOptions::epsilon,
      &AdamWOptions::weight_decay);
  CHECK(AdamWOptions().beta1 == 0.9 && AdamWOptions().beta2 == 0.999 &&
        AdamWOptions().epsilon == 1e-8 && AdamWOptions().weight_decay == 0.01);
}
