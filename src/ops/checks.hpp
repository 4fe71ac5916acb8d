#pragma once

#include "core/desc.hpp"
#include "core/errors.hpp"
#include "core/shapes.hpp"

// Checks for `infer`. `role` is the input's name in the message; an absent input passes.

namespace tenon {

void require_floating(const Desc& desc, std::string_view role);

/// For f32, bf16 or f16.
void require_narrow_float(const Desc& desc, std::string_view role);

/// For i32 or i64.
void require_index_dtype(const Desc& desc, std::string_view role);

void require_dtype(const Desc& desc, std::string_view role, DType dtype);

/// Mixed dtypes throw rather than promote.
void require_same_dtype(const Desc& desc, std::string_view role, const Desc& other,
                        std::string_view other_role);

void require_rank(const Desc& desc, std::string_view role, size_t least, size_t most);

void require_shape(const Desc& desc, std::string_view role, const Shape& shape);

}  // namespace tenon
