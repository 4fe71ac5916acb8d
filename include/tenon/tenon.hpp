#pragma once

// All of Tenon but the ONNX importer, which is <tenon/onnx.hpp>.

#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"
#include "tenon/memory.hpp"
#include "tenon/named_arrays.hpp"
#include "tenon/ndarray.hpp"
#include "tenon/observe.hpp"
#include "tenon/ops/conv.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/random.hpp"
#include "tenon/registry.hpp"
#include "tenon/settings.hpp"
#include "tenon/system.hpp"
