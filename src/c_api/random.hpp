#pragma once

#include "tenon/random.hpp"

struct tenon_generator {
  tenon::Generator value;
};
