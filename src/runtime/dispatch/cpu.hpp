#pragma once

#include <cstdint>

namespace tenon {

/// What this build can use of the CPU, under ONEDNN_MAX_CPU_ISA. Every choice of kernel that
/// depends on the machine asks this.
struct Cpu {
  /// The instruction set of the native kernels.
  enum class Vectors : uint8_t { none, sse2, neon, avx2, avx512 };

  /// The floats in one vector.
  int64_t lanes() const {
    return vectors == Vectors::avx512 ? 16 : vectors == Vectors::avx2 ? 8 : 4;
  }

  /// Intel's cores that have f16 are built to multiply bf16 with AMX, which a virtual machine may
  /// hide. Their vector units do it at half the rate of f32.
  bool has_slow_bf16() const { return is_intel && f16 && !amx; }

  /// That share, in bytes, of the part of one core's second-level cache that blocks may fill.
  int64_t cache_share(double share) const;

  Vectors vectors = Vectors::none;
  bool is_intel = false;
  /// Winograd's inner product is measured to be faster: on Zen 4 and 5, whose adders work beside
  /// their multipliers.
  bool pairs_terms = false;
  /// A broadcast from memory costs no arithmetic, but loads are too few to have one in each
  /// instruction. So it is on Zen 5, and the other way round on Zen 4.
  bool shares_broadcasts = false;
  /// Dot products of bytes that cannot saturate, for the native kernels: AVX-512's.
  bool native_vnni = false;
  /// Arm's dot products: of signed bytes, and of unsigned by signed ones.
  bool dotprod = false;
  bool i8mm = false;

  // Only oneDNN uses these, so a build without it has none.
  bool vnni = false;  ///< AVX-512's or AVX-VNNI's.
  bool bf16 = false;
  bool f16 = false;
  bool amx = false;
  bool amx_f16 = false;  ///< Without it, f16 is multiplied as f32.

  /// The bytes of one core's data caches.
  int64_t first_cache = 32 << 10;
  int64_t second_cache = 512 << 10;
  /// What a process can count on of the cache that all cores share.
  int64_t shared_cache = 12 << 20;
};

const Cpu& cpu();

/// Has `cpu` give a made-up description for as long as it lives, so that a test can see what would
/// be chosen there. Kernels that are prepared meanwhile may not run on the real CPU.
class PretendedCpu {
 public:
  explicit PretendedCpu(const Cpu& description);
  PretendedCpu(const PretendedCpu&) = delete;
  PretendedCpu& operator=(const PretendedCpu&) = delete;
  ~PretendedCpu();

 private:
  Cpu description_;
  const Cpu* previous_;
};

}  // namespace tenon
