// Under ThreadSanitizer, protobuf's headers give each message another member, which the messages
// of a library built without it lack. This comes before them, and keeps the two layouts the same.

#include <absl/base/config.h>

#undef ABSL_HAVE_THREAD_SANITIZER
