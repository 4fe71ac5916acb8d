#pragma once

#include <string>
#include <tenon/ndarray.hpp>

namespace examples {

/// The u8 array in the IDX file at `path`, or at `path` + ".gz". Either may be gzipped or plain.
tenon::NDArray load_idx(const std::string& path);

}  // namespace examples
