#pragma once

/// Marks what the shared libraries export.
#define TENON_API __attribute__((visibility("default")))

/// Marks a member whose result points into its object, so that clang warns if it outlives that.
#if defined(__clang__)
#define TENON_BORROWS [[clang::lifetimebound]]
#else
#define TENON_BORROWS
#endif
