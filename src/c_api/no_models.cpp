// Stands in for models.cpp and trainable_models.cpp in a build without the importer, so that every
// build has every symbol.

#include "c_api/boundary.hpp"

namespace {

tenon_status refuse(const char* function) {
  return tenon::c_api::guard(function, [] {
    throw tenon::Unsupported("Tenon was built without its ONNX importer (TENON_WITH_ONNX=OFF)");
  });
}

}  // namespace

tenon_status tenon_model_load(const char*, const tenon_options*, tenon_model**) {
  return refuse(__func__);
}

tenon_status tenon_model_load_bytes(const void*, size_t, const tenon_options*, tenon_model**) {
  return refuse(__func__);
}

tenon_status tenon_model_with_outputs(const tenon_model*, const char* const*, size_t,
                                      tenon_model**) {
  return refuse(__func__);
}

tenon_status tenon_model_with_seed(const tenon_model*, uint64_t, tenon_model**) {
  return refuse(__func__);
}

void tenon_model_free(tenon_model*) {}

tenon_status tenon_model_property(const tenon_model*, const char*, const char**) {
  return refuse(__func__);
}

tenon_status tenon_model_input_count(const tenon_model*, size_t*) { return refuse(__func__); }

tenon_status tenon_model_output_count(const tenon_model*, size_t*) { return refuse(__func__); }

tenon_status tenon_model_input(const tenon_model*, size_t, tenon_value_info*) {
  return refuse(__func__);
}

tenon_status tenon_model_output(const tenon_model*, size_t, tenon_value_info*) {
  return refuse(__func__);
}

tenon_status tenon_model_run(const tenon_model*, const char* const*, tenon_array* const*, size_t,
                             tenon_array**, size_t) {
  return refuse(__func__);
}

tenon_status tenon_model_prepare(const tenon_model*, const char* const*, const int64_t* const*,
                                 const size_t*, size_t) {
  return refuse(__func__);
}

void tenon_trainable_free(tenon_trainable*) {}

tenon_status tenon_trainable_load(const char*, const tenon_options*, tenon_trainable**) {
  return refuse(__func__);
}

tenon_status tenon_trainable_with_outputs(const tenon_trainable*, const char* const*, size_t,
                                          tenon_trainable**) {
  return refuse(__func__);
}

tenon_status tenon_trainable_input_count(const tenon_trainable*, size_t*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_output_count(const tenon_trainable*, size_t*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_input(const tenon_trainable*, size_t, tenon_value_info*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_output(const tenon_trainable*, size_t, tenon_value_info*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_array_count(const tenon_trainable*, const char*, size_t*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_arrays(tenon_trainable*, const char*, const char**, tenon_array**,
                                    size_t) {
  return refuse(__func__);
}

tenon_status tenon_trainable_freeze(tenon_trainable*, const char* const*, size_t) {
  return refuse(__func__);
}

tenon_status tenon_trainable_unfreeze(tenon_trainable*, const char* const*, size_t) {
  return refuse(__func__);
}

tenon_status tenon_trainable_replace(tenon_trainable*, const char*, const tenon_array*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_forward(const tenon_trainable*, const char* const*,
                                     tenon_array* const*, size_t, const tenon_options*,
                                     tenon_array**, size_t) {
  return refuse(__func__);
}

tenon_status tenon_trainable_save(const tenon_trainable*, const char*, const tenon_options*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_get_generator(const tenon_trainable*, tenon_generator*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_set_generator(tenon_trainable*, const tenon_generator*) {
  return refuse(__func__);
}

tenon_status tenon_lora_create_for_model(const tenon_trainable*, const tenon_options*,
                                         tenon_lora**) {
  return refuse(__func__);
}

tenon_status tenon_trainable_set_adapter(tenon_trainable*, const tenon_lora*) {
  return refuse(__func__);
}

tenon_status tenon_trainable_merge_adapter(tenon_trainable*) { return refuse(__func__); }
