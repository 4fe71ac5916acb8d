#pragma once

// All that tests share.

#include "support/arrays.hpp"
#include "support/backends.hpp"
#include "support/compare.hpp"
#include "support/temporary_folder.hpp"
