// What would be asked first on CPUs that this machine need not be.

#include "ops/attention.hpp"
#include "ops/conv.hpp"
#include "ops/linear.hpp"
#include "ops/quantized_layers.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/selection.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

using Vectors = Cpu::Vectors;

constexpr Cpu neon{.vectors = Vectors::neon};
constexpr Cpu avx_vnni{.vectors = Vectors::avx2, .is_intel = true, .vnni = true};
constexpr Cpu avx512{.vectors = Vectors::avx512, .is_intel = true};
constexpr Cpu zen4{.vectors = Vectors::avx512, .native_vnni = true, .vnni = true, .bf16 = true};
constexpr Cpu amx{.vectors = Vectors::avx512,
                  .is_intel = true,
                  .native_vnni = true,
                  .vnni = true,
                  .bf16 = true,
                  .f16 = true,
                  .amx = true};

struct Case {
  DType dtype;
  Shape x;
  Shape weight;
  Shape y;
  bool training = false;
  bool in_program = false;
};

/// The name of the offer that goes before oneDNN's; "onednn" if none does.
template <class T>
std::string first_on(const Cpu& machine, const T& op, const Case& given) {
  const PretendedCpu pretended(machine);
  const Desc weight(given.weight, given.dtype);
  // Attention takes it as keys and as values.
  const Desc third = std::is_same_v<T, Attention> ? weight : Desc();
  const Call call{.inputs = {{given.x, given.dtype}, weight, third},
                  .outputs = {{given.y, given.dtype}},
                  .training = given.training,
                  .in_program = given.in_program};
  const Offer* const offer = preferred_offer(OpOf<T>(op), call);
  return offer == nullptr ? "onednn" : offer->name.empty() ? "native" : std::string(offer->name);
}

TEST(Preferences, BytesGoToOneDnnWithAmxOrAvxVnni) {
  const Case layer{DType::i8, {64, 256}, {256, 256}, {64, 256}};
  const Case image{DType::i8, {1, 64, 28, 28}, {64, 64, 1, 1}, {1, 64, 28, 28}};
  for (const Cpu& machine : {amx, avx_vnni}) {
    EXPECT_EQ(first_on(machine, QuantizedLinear{}, layer), "onednn");
    EXPECT_EQ(first_on(machine, QuantizedConv{}, image), "onednn");
  }
  EXPECT_EQ(first_on(zen4, QuantizedLinear{}, layer), "native");
  EXPECT_EQ(first_on(zen4, QuantizedConv{}, image), "native");
}

template <class T>
Plan plan_on(const Cpu& machine, const T& op, const Case& given) {
  const PretendedCpu pretended(machine);
  Plan plan;
  plan.op = OpOf<T>(op).clone();
  plan.call = {.inputs = {{given.x, DType::u8}, {given.weight, given.dtype}},
               .outputs = {{given.y, DType::f32}},
               .given = {false},
               .wanted = {true},
               .settings = {.threads = 1}};
  plan.call.inputs.resize(slot::count);
  select_kernel(plan, false);
  return plan;
}

TEST(Preferences, BytesAreWidenedNativelyWithoutVnni) {
  const Case layer{DType::i8, {64, 256}, {256, 256}, {64, 256}};
  const Case image{DType::i8, {1, 64, 28, 28}, {64, 64, 1, 1}, {1, 64, 28, 28}};
  for (const Cpu& machine : {avx512, neon}) {
    for (const Plan& plan :
         {plan_on(machine, QuantizedLinear{}, layer), plan_on(machine, QuantizedConv{}, image)}) {
      EXPECT_EQ(plan.backend, Backend::native);
      EXPECT_FALSE(mentions(plan.kernel.name, "vnni"));
      ASSERT_EQ(plan.refusals.size(), 1);
      EXPECT_TRUE(mentions(plan.refusals[0].reason,
                           system_info().onednn.empty() ? "not part of" : "without VNNI"));
    }
  }
}

TEST(Preferences, OnlyAmxSendsAttentionAndBatchedBytesToOneDnn) {
  const Shape heads{1, 12, 128, 64};
  const Case bytes{DType::i8, heads, {1, 12, 64, 128}, {1, 12, 128, 128}};
  const Case halves{DType::bf16, heads, heads, heads};
  EXPECT_EQ(first_on(amx, QuantizedMatmul{}, bytes), "onednn");
  EXPECT_EQ(first_on(amx, Attention{}, halves), "onednn");
  EXPECT_EQ(first_on(amx, Attention{}, {DType::f32, heads, heads, heads}), "native");
  for (const Cpu& machine : {zen4, avx_vnni, avx512, neon}) {
    EXPECT_EQ(first_on(machine, QuantizedMatmul{}, bytes), "native");
    EXPECT_EQ(first_on(machine, Attention{}, halves), "native");
  }
}

TEST(Preferences, AmxOutrunsWinogradInBf16Alone) {
  Case image{DType::bf16, {8, 64, 28, 28}, {64, 64, 3, 3}, {8, 64, 26, 26}, true};
  EXPECT_EQ(first_on(zen4, Conv{}, image), "winograd");
  EXPECT_EQ(first_on(amx, Conv{}, image), "onednn");
  EXPECT_EQ(first_on(amx, Linear{}, {DType::bf16, {64, 256}, {256, 256}, {64, 256}}), "onednn");
  image.dtype = DType::f32;
  EXPECT_EQ(first_on(amx, Conv{}, image), "winograd");
}

TEST(Preferences, ALinearLayerMustFillTheVectors) {
  const Case narrow{DType::f32, {64, 256}, {20, 256}, {64, 20}};
  EXPECT_EQ(first_on(neon, Linear{}, narrow), "direct");
  EXPECT_EQ(first_on(avx_vnni, Linear{}, narrow), "onednn");
  const Case wider{DType::f32, {64, 256}, {24, 256}, {64, 24}};
  EXPECT_EQ(first_on(avx_vnni, Linear{}, wider), "direct");
  EXPECT_EQ(first_on(avx512, Linear{}, wider), "onednn");
}

TEST(Preferences, ProductsOfATrainingStepKeepNoPackedWeight) {
  Case layer{DType::f32, {128, 768}, {768, 768}, {128, 768}};
  EXPECT_EQ(first_on(zen4, Linear{}, layer), "direct");
  EXPECT_EQ(first_on(zen4, Matmul{}, layer), "onednn");
  EXPECT_EQ(first_on(zen4, Matmul{}, {DType::f32, {64, 768}, {768, 3072}, {64, 3072}}), "panels");
  EXPECT_EQ(first_on(zen4, Matmul{}, {DType::f32, {8, 768}, {768, 3072}, {8, 3072}}), "onednn");
  layer.training = true;
  EXPECT_EQ(first_on(zen4, Matmul{}, layer), "panels");
  EXPECT_EQ(first_on(avx512, Matmul{}, layer), "onednn");
  for (const Cpu& machine : {zen4, avx_vnni, amx})
    EXPECT_EQ(first_on(machine, Linear{}, layer), "panels");
}

TEST(Preferences, SeeAttributesAndPrograms) {
  const Conv depthwise{{.groups = 64}};
  EXPECT_EQ(first_on(avx512, depthwise, {DType::f32, {1, 64, 530}, {64, 1, 31}, {1, 64, 500}}),
            "patches");
  // The offer that is asked first must also take the call.
  conv(ones({1, 64, 530}), ones({64, 1, 31}), depthwise.options);
  EXPECT_EQ(last_call().implementation, "depthwise");
  Case pointwise{DType::f32, {1, 64, 28, 28}, {64, 64, 1, 1}, {1, 64, 28, 28}};
  EXPECT_EQ(first_on(avx512, Conv{}, pointwise), "onednn");
  pointwise.in_program = true;
  EXPECT_EQ(first_on(avx512, Conv{}, pointwise), "direct");
}

TEST(Preferences, LeaveDilationsThatReachFarIntoThePaddingToOneDnn) {
  Case atrous{DType::f32, {1, 64, 40}, {64, 64, 2}, {1, 64, 40}};
  atrous.in_program = true;
  const auto dilated_by = [](int64_t step) {
    return Conv{{.padding = {step}, .padding_end = {0}, .dilation = {step}}};
  };
  EXPECT_EQ(first_on(avx512, dilated_by(4), atrous), "direct");
  EXPECT_EQ(first_on(avx512, dilated_by(24), atrous), "onednn");
}

TEST(Cpu, TellsWhatTheSystemReports) {
  EXPECT_FALSE(amx.has_slow_bf16());
  Cpu hidden = amx;
  hidden.amx = false;
  EXPECT_TRUE(hidden.has_slow_bf16());
  const PretendedCpu pretended(avx_vnni);
  const SystemInfo info = system_info();
  EXPECT_TRUE(info.fast_int8 && !info.fast_bf16);
  EXPECT_EQ(info.simd, "AVX2");
}

}  // namespace
}  // namespace tenon::testing
