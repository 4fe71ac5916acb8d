#pragma once

// g++ announces a sanitizer with a macro, and clang with a feature.

#if !defined(__has_feature)
#define TENON_HAS_FEATURE(name) 0
#else
#define TENON_HAS_FEATURE(name) __has_feature(name)
#endif

namespace tenon {

#if defined(__SANITIZE_ADDRESS__) || TENON_HAS_FEATURE(address_sanitizer)
inline constexpr bool has_address_sanitizer = true;
#else
inline constexpr bool has_address_sanitizer = false;
#endif

#if defined(__SANITIZE_THREAD__) || TENON_HAS_FEATURE(thread_sanitizer)
inline constexpr bool has_thread_sanitizer = true;
#else
inline constexpr bool has_thread_sanitizer = false;
#endif

inline constexpr bool is_sanitized = has_address_sanitizer || has_thread_sanitizer;

}  // namespace tenon
