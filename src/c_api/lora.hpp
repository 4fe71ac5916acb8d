#pragma once

#include "c_api/options.hpp"
#include "tenon/lora.hpp"

struct tenon_lora {
  tenon::Lora value;
};

namespace tenon::c_api {

/// Reads the fields of LoraOptions.
LoraOptions read_lora_options(OptionReader& reader);

}  // namespace tenon::c_api
