#include "tenon/system.hpp"

#include "src/bindings.hpp"
#include "tenon/memory.hpp"

// Settings, statistics and the machine.

namespace tenon::python {
namespace {

nb::object describe_settings(Arguments& /*in*/) {
  const Settings now = current_settings();
  return nb::make_tuple(to_python(to_string(now.backend.value())), now.threads.value(),
                        now.check.value(), now.strict.value(),
                        to_python(to_string(now.log.value())), now.flush_denormals.value(),
                        now.winograd.value(), to_python(to_string(now.precision.value())));
}

nb::object handle_log(Arguments& in) {
  const nb::handle handler = in.take("handler");
  if (handler.is_none()) return compute([] { set_log_handler({}); });
  const auto forward = [owner = make_owner(handler)](std::string_view line) {
    const Locked locked;
    call_python(static_cast<PyObject*>(owner.get()), nb::make_tuple(to_python(line)));
  };
  return compute([&] { set_log_handler(forward); });
}

void bind_memory(nb::module_& module) {
  define(module, "cache_stats", [](Arguments& /*in*/) -> nb::object {
    const CacheStats stats = cache_stats();
    return nb::make_tuple(stats.hits, stats.misses, stats.evictions, stats.entries, stats.bytes);
  });
  define(module, "memory_stats", [](Arguments& /*in*/) -> nb::object {
    const MemoryStats stats = memory_stats();
    return nb::make_tuple(stats.live_bytes, stats.peak_bytes, stats.pooled_bytes,
                          stats.packed_bytes, stats.allocations, stats.weights_packed,
                          stats.program_bytes);
  });
  define(module, "cache_limits", [](Arguments& /*in*/) -> nb::object {
    const CacheLimits limits = cache_limits();
    return nb::make_tuple(limits.bytes.value(), limits.entries.value(),
                          limits.onednn_entries.value());
  });
  define(module, "set_cache_limits", [](Arguments& in) {
    CacheLimits limits;
    in.read("bytes", limits.bytes);
    in.read("entries", limits.entries);
    in.read("onednn_entries", limits.onednn_entries);
    return compute([&] { set_cache_limits(limits); });
  });
  define(module, "clear_cache", [](Arguments& /*in*/) { return compute(clear_cache); });
  define(module, "release_memory", [](Arguments& /*in*/) { return compute(release_memory); });
}

}  // namespace

void bind_system(nb::module_& module) {
  module.attr("version") = to_python(version());
  define(module, "configure", [](Arguments& in) {
    const auto settings = in.next<Settings>("settings");
    return compute([&] { configure(settings); });
  });
  define(module, "current_settings", describe_settings);
  define(module, "set_log_handler", handle_log);
  define(module, "system_info", [](Arguments& /*in*/) -> nb::object {
    const SystemInfo info = system_info();
    return nb::make_tuple(to_python(info.version), to_python(info.cpu), list_of(info.cpu_features),
                          info.threads, to_python(info.onednn), to_python(info.blas),
                          to_python(info.simd), info.fast_bf16, info.fast_int8);
  });
  bind_memory(module);
}

}  // namespace tenon::python
