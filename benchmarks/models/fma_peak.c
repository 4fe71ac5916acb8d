// Independent chains of multiply-adds in the widest vectors, enough of them to hide their latency.

#if defined(__AVX512F__)
enum { lanes = 16, chains = 24 };
#elif defined(__AVX__)
enum { lanes = 8, chains = 12 };
#elif defined(__aarch64__)
enum { lanes = 4, chains = 24 };
#else
enum { lanes = 4, chains = 12 };
#endif

typedef float Vector __attribute__((vector_size(lanes * sizeof(float))));

// Returns the number of floating-point operations that it did.
double multiply_add(long steps) {
  volatile Vector opaque = {0};
  const Vector factor = opaque;
  Vector sums[chains];
  for (int chain = 0; chain < chains; ++chain) {
    sums[chain] = opaque;
  }
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int chain = 0; chain < chains; ++chain) {
      sums[chain] += sums[chain] * factor;
    }
  }
  for (int chain = 0; chain < chains; ++chain) {
    opaque = sums[chain];
  }
  return 2.0 * lanes * chains * (double)steps;
}
