#pragma once

#include "ops/conv_backward.hpp"
#include "ops/deconv.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

Kernel prepare_grouped_conv(const Conv& op, const Call& call);
Kernel prepare_deconv(const Deconv& op, const Call& call);
Kernel prepare_conv_backward_data(const ConvBackwardData& op, const Call& call);
Kernel prepare_conv_backward_weights(const ConvBackwardWeights& op, const Call& call);

}  // namespace tenon::native
