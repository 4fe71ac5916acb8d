#pragma once

/// Marks what the shared libraries export.
#define TENON_API __attribute__((visibility("default")))
