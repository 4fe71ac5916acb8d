#include "c_api/boundary.hpp"
#include "tenon/memory.hpp"
#include "tenon/observe.hpp"
#include "tenon/system.hpp"

using namespace tenon;
using namespace tenon::c_api;

tenon_status tenon_get_stats(tenon_stats* stats) {
  return guard(__func__, [&] {
    const CacheStats cache = cache_stats();
    const MemoryStats memory = memory_stats();
    fill_struct(stats,
                {.cache_hits = cache.hits,
                 .cache_misses = cache.misses,
                 .cache_evictions = cache.evictions,
                 .cache_entries = cache.entries,
                 .cache_bytes = cache.bytes,
                 .live_bytes = memory.live_bytes,
                 .peak_bytes = memory.peak_bytes,
                 .pooled_bytes = memory.pooled_bytes,
                 .packed_bytes = memory.packed_bytes,
                 .allocations = memory.allocations,
                 .weights_packed = memory.weights_packed,
                 .program_bytes = memory.program_bytes},
                "stats");
  });
}

tenon_status tenon_clear_cache() { return guard(__func__, clear_cache); }

tenon_status tenon_release_memory() { return guard(__func__, release_memory); }

tenon_status tenon_last_call(char** text) {
  return guard(__func__, [&] { give_text(to_string(last_call()), text); });
}

tenon_status tenon_system_info(char** text) {
  return guard(__func__, [&] { give_text(to_string(system_info()), text); });
}

const char* tenon_version() { return TENON_VERSION; }
