// Settings and statistics.

#include <atomic>

#include "c_api/boundary.hpp"
#include "c_api/options.hpp"
#include "tenon/memory.hpp"
#include "tenon/observe.hpp"
#include "tenon/system.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

/// Unlike a thread's id, this is not used again once the thread has ended.
uint64_t thread_number() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t number = ++threads;
  return number;
}

Settings read_settings(OptionReader& reader) {
  Settings settings;
  reader.read_execution(settings);
  reader.read("check", settings.check);
  reader.read("log", settings.log);
  return settings;
}

}  // namespace

struct tenon_scope {
  Scope value;
  uint64_t thread = thread_number();
};

tenon_status tenon_configure(const tenon_options* settings) {
  return guard(__func__, [&] {
    OptionReader reader(not_null(settings, "settings"));
    const Settings changes = read_settings(reader);
    CacheLimits limits;
    reader.read("cache_bytes", limits.bytes);
    reader.read("cache_entries", limits.entries);
    reader.read("onednn_cache_entries", limits.onednn_entries);
    reader.finish();
    // Neither half takes effect unless both are valid.
    const Scope validated(changes);
    set_cache_limits(limits);
    configure(changes);
  });
}

tenon_status tenon_scope_begin(const tenon_options* settings, tenon_scope** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    OptionReader reader(not_null(settings, "settings"));
    const Settings changes = read_settings(reader);
    reader.finish();
    *result = new tenon_scope{Scope(changes)};
  });
}

tenon_status tenon_scope_end(tenon_scope* scope) {
  return guard(__func__, [&] {
    if (not_null(scope, "scope")->thread != thread_number())
      throw InvalidArgument("the scope was begun on another thread");
    delete scope;
  });
}

tenon_status tenon_num_threads(int32_t* threads) {
  return guard(__func__, [&] { *not_null(threads, "threads") = num_threads(); });
}

tenon_status tenon_set_log_handler(void (*handler)(const char* line, void* context),
                                   void* context) {
  return guard(__func__, [&] {
    if (handler == nullptr) return set_log_handler({});
    set_log_handler([=](std::string_view line) { handler(std::string(line).c_str(), context); });
  });
}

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
                 .weights_packed = memory.weights_packed},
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
