/* Reads memory as fast as this CPU can. */

#include <stddef.h>
#include <stdint.h>

/* Several streams, each fetched ahead, since one alone does not fill a core's queues. */
uint64_t read_all(const uint64_t* words, size_t count) {
  enum { streams = 4, line = 8, lead = 256 };
  const size_t each = count / streams;
  uint64_t total = 0;
  for (size_t at = 0; at + lead < each; at += line) {
    for (size_t stream = 0; stream < streams; ++stream) {
      __builtin_prefetch(words + stream * each + at + lead, 0, 2);
      total += words[stream * each + at];
    }
  }
  return total;
}
