/* Usage: PROGRAM FILES. It is compiled against the copy of the released header beside it. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tenon/tenon.h"

static int failures;
static const char* folder;

#define CHECK(holds) \
  ((holds) ? (void)0 \
           : (void)(++failures, fprintf(stderr, "line %d: failed: %s\n", __LINE__, #holds)))
#define OK(call)                \
  ((call) == TENON_OK ? (void)0 \
                      : (fprintf(stderr, "line %d: %s\n", __LINE__, tenon_last_error()), exit(1)))

static const char* stored(const char* name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

/* The bytes of a file, valid until the next call. */
static const char* read_file(const char* name, size_t* size) {
  static char bytes[1 << 16];
  FILE* const file = fopen(stored(name), "rb");
  if (file == NULL) exit(2);
  *size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return bytes;
}

/* The elements of a .npy file are its last bytes. */
static void read_npy(const char* name, float* values, size_t bytes) {
  size_t size = 0;
  const char* const whole = read_file(name, &size);
  memcpy(values, whole + size - bytes, bytes);
}

static int is_near(const tenon_array* array, const float* expected, size_t count, float bound) {
  float values[32];
  OK(tenon_array_read(array, values, count * sizeof(float)));
  for (size_t i = 0; i < count; ++i) {
    if (!(fabsf(values[i] - expected[i]) <= bound)) return 0;
  }
  return 1;
}

static int holds(const tenon_array* array, float first, float second) {
  const float expected[] = {first, second};
  return is_near(array, expected, 2, 1e-6f);
}

static tenon_array* pair(float first, float second) {
  const int64_t shape[] = {2};
  const float values[] = {first, second};
  tenon_array* array = NULL;
  OK(tenon_array_from_data(TENON_F32, shape, 1, values, sizeof values, &array));
  return array;
}

static int mentions(char* text, const char* part) {
  const int found = strstr(text, part) != NULL;
  tenon_string_free(text);
  return found;
}

static void count_release(void* context) { ++*(int*)context; }
static void count_line(const char* line, void* context) { *(int*)context += line[0] != '\0'; }

static void arrays(void) {
  const int64_t two[] = {2};
  const size_t widths[] = {0, 4, 8, 2, 2, 1, 1, 4, 8, 1};
  const char* const names[] = {"", "f32", "f64", "bf16", "f16", "i8", "u8", "i32", "i64", "bool"};
  const tenon_dtype dtypes[] = {TENON_DTYPE_UNKNOWN, TENON_F32, TENON_F64, TENON_BF16,
                                TENON_F16,           TENON_I8,  TENON_U8,  TENON_I32,
                                TENON_I64,           TENON_BOOL};
  tenon_array *x = NULL, *y = NULL;
  CHECK(tenon_array_zeros(dtypes[0], two, 1, &x) == TENON_INVALID_ARGUMENT && *tenon_last_error());
  for (int i = 1; i < 10; ++i) {
    tenon_options* options = NULL;
    tenon_dtype dtype = 0;
    size_t bytes = 0;
    OK(tenon_array_zeros(dtypes[i], two, 1, &x));
    OK(tenon_array_bytes(x, &bytes));
    OK(tenon_options_create(&options));
    OK(tenon_options_set_string(options, "dtype", names[i]));
    y = NULL;
    OK(tenon_call("copy", &x, 1, options, &y, NULL, 1));
    OK(tenon_array_dtype(y, &dtype));
    CHECK(dtype == dtypes[i] && bytes == 2 * widths[i]);
    tenon_options_free(options);
    tenon_array_free(x);
    tenon_array_free(y);
  }

  float values[] = {1, 2, 3, 4};
  int releases = 0;
  const int64_t* shape = NULL;
  size_t rank = 0;
  OK(tenon_array_borrow(TENON_F32, two, two, 1, values, TENON_READ_ONLY, count_release, &releases,
                        &x));
  OK(tenon_array_shape(x, &shape, &rank));
  CHECK(holds(x, 1, 3) && rank == 1 && shape[0] == 2);
  CHECK(tenon_array_write(x, values, 8) == TENON_INVALID_ARGUMENT);
  OK(tenon_array_copy(x, TENON_F32, &y));
  tenon_array_free(x);
  CHECK(releases == 1);

  const void* data = NULL;
  void* writable = NULL;
  OK(tenon_array_share(y, &x));
  OK(tenon_array_write(y, values + 2, 8));
  OK(tenon_array_mutable_data(y, &writable));
  *(float*)writable = 7;
  OK(tenon_array_freeze(y));
  tenon_array_free(y);
  OK(tenon_array_data(x, &data));
  CHECK(holds(x, 7, 4) && *(const float*)data == 7);

  struct DLManagedTensorVersioned* tensor = NULL;
  struct DLManagedTensor* legacy = NULL;
  OK(tenon_array_to_legacy_dlpack(x, &legacy));
  tenon_array_free(x);
  OK(tenon_array_from_legacy_dlpack(legacy, &x));
  OK(tenon_array_to_dlpack(x, TENON_READ_ONLY, &tensor));
  tenon_array_free(x);
  OK(tenon_array_from_dlpack(tensor, &x));
  CHECK(holds(x, 7, 4) && tenon_array_mutable_data(x, &writable) != TENON_OK);
  tenon_array_free(x);
  tenon_array_free(NULL);
}

static void operators(void) {
  tenon_array *x = pair(-1, 2), *y = pair(1, 1), *result = NULL;
  const tenon_request requests[] = {TENON_ADD, TENON_SKIP, TENON_WRITE, TENON_IN_PLACE};
  OK(tenon_call("relu", &x, 1, NULL, &y, requests, 1));
  OK(tenon_call("relu", &x, 1, NULL, &y, requests + 1, 1));
  CHECK(holds(y, 1, 3));
  OK(tenon_call("negative", &x, 1, NULL, &y, requests + 2, 1));
  OK(tenon_call("relu", &x, 1, NULL, &result, requests + 3, 1));
  CHECK(holds(y, 1, -2) && holds(x, 0, 2));
  tenon_array_free(result);

  tenon_options* options = NULL;
  OK(tenon_options_create(&options));
  OK(tenon_options_set_int(options, "axis", 0));
  OK(tenon_options_set_bool(options, "reverse", 1));
  OK(tenon_call("cumsum", &x, 1, options, &y, NULL, 1));
  CHECK(holds(y, 2, 2));
  CHECK(tenon_call("relu", &x, 1, options, &y, NULL, 1) == TENON_INVALID_ARGUMENT);
  tenon_options_free(options);

  const int64_t axes[] = {0};
  const double scales[] = {2};
  const float doubled[] = {0, 0, 2, 2};
  OK(tenon_options_create(&options));
  OK(tenon_options_set_ints(options, "axes", axes, 1));
  OK(tenon_options_set_reals(options, "scale", scales, 1));
  OK(tenon_options_set_real(options, "cubic_coefficient", -0.5));
  result = NULL;
  OK(tenon_call("resize", &x, 1, options, &result, NULL, 1));
  CHECK(is_near(result, doubled, 4, 0));
  tenon_options_free(options);

  char* text = NULL;
  OK(tenon_last_call(&text));
  CHECK(mentions(text, "resize"));
  OK(tenon_operator_names(&text));
  CHECK(mentions(text, "\nsoftmax\n"));
  OK(tenon_operator_signature("softmax", &text));
  CHECK(mentions(text, "softmax(x; axis=-1"));
  tenon_array_free(x);
  tenon_array_free(y);
  tenon_array_free(result);
}

/* The settings that the process, a scope and a model all take. */
static tenon_options* common_settings(void) {
  tenon_options* options = NULL;
  OK(tenon_options_create(&options));
  OK(tenon_options_set_int(options, "threads", 1));
  OK(tenon_options_set_string(options, "backend", "auto"));
  OK(tenon_options_set_string(options, "precision", "f32"));
  OK(tenon_options_set_bool(options, "winograd", 1));
  OK(tenon_options_set_bool(options, "strict", 0));
  OK(tenon_options_set_bool(options, "flush_denormals", 0));
  return options;
}

static void models(void) {
  float input[4 * 3 * 8 * 8], expected[4 * 5];
  const int64_t shape[] = {4, 3, 8, 8};
  const int64_t* const shapes[] = {shape};
  const size_t ranks[] = {4};
  const char* const names[] = {"x"};
  const char* const kept[] = {"first"};
  tenon_array *x = NULL, *y = NULL;
  read_npy("x.npy", input, sizeof input);
  OK(tenon_array_borrow(TENON_F32, shape, NULL, 4, input, 0, NULL, NULL, &x));

  tenon_model* model = NULL;
  tenon_options* const options = common_settings();
  OK(tenon_options_set_bool(options, "exact_nan", 1));
  OK(tenon_options_set_bool(options, "compile", 1));
  OK(tenon_options_set_bool(options, "fuse", 0));
  OK(tenon_options_set_strings(options, "keep_f32", kept, 1));
  OK(tenon_options_set_int(options, "max_programs", 2));
  OK(tenon_options_set_string(options, "data_folder", folder));
  size_t size = 0;
  const char* const bytes = read_file("f32.onnx", &size);
  OK(tenon_model_load_bytes(bytes, size, options, &model));
  tenon_options_free(options);

  size_t inputs = 0, outputs = 0;
  struct {
    tenon_value_info info;
    int beyond;
  } guarded = {{sizeof(tenon_value_info)}, 77};
  tenon_value_info* const info = &guarded.info;
  OK(tenon_model_input_count(model, &inputs));
  OK(tenon_model_output_count(model, &outputs));
  OK(tenon_model_input(model, 0, info));
  CHECK(inputs == 1 && outputs == 1 && !strcmp(info->name, "x") && info->dtype == TENON_F32);
  CHECK(info->rank == 4 && info->shape[0] == -1 && !strcmp(info->dimension_names[0], "batch"));
  OK(tenon_model_output(model, 0, info));
  CHECK(!strcmp(info->type, "f32[batch, 5]") && guarded.beyond == 77);

  OK(tenon_model_prepare(model, names, shapes, ranks, 1));
  OK(tenon_model_run(model, names, &x, 1, &y, 1));
  read_npy("f32_y.npy", expected, sizeof expected);
  CHECK(is_near(y, expected, 20, 1e-4f));
  tenon_model_free(model);

  OK(tenon_model_load(stored("int8.onnx"), NULL, &model));
  OK(tenon_model_run(model, NULL, &x, 1, &y, 1));
  read_npy("int8_y.npy", expected, sizeof expected);
  CHECK(is_near(y, expected, 20, 0.02f));
  tenon_model_free(model);
  CHECK(tenon_model_load(stored("missing.onnx"), NULL, &model) == TENON_FILE_ERROR);
  tenon_array_free(x);
  tenon_array_free(y);
}

static void settings(void) {
  int lines = 0;
  int32_t threads = 0, loaded = -1;
  tenon_scope* scope = NULL;
  tenon_array* x = pair(-1, 2);
  tenon_options* const options = common_settings();
  OK(tenon_set_log_handler(count_line, &lines));
  OK(tenon_options_set_bool(options, "check", 1));
  OK(tenon_options_set_string(options, "log", "dispatch"));
  OK(tenon_scope_begin(options, &scope));
  OK(tenon_num_threads(&threads));
  OK(tenon_call("relu", &x, 1, NULL, &x, NULL, 1));
  OK(tenon_scope_end(scope));
  CHECK(threads == 1 && lines > 0);

  OK(tenon_options_set_string(options, "log", "warnings"));
  OK(tenon_options_set_int(options, "cache_bytes", 1 << 20));
  OK(tenon_options_set_int(options, "cache_entries", 100));
  OK(tenon_options_set_int(options, "onednn_cache_entries", 100));
  OK(tenon_configure(options));
  tenon_options_free(options);

  lines = 0;
  OK(tenon_load_tuning(stored("tuning.json"), &loaded));
  CHECK(loaded ? !strcmp(tenon_version(), "0.1.0") : lines > 0);
  OK(tenon_set_log_handler(NULL, NULL));

  struct {
    tenon_stats stats;
    int beyond;
  } guarded = {{sizeof(tenon_stats)}, 77};
  tenon_stats* const stats = &guarded.stats;
  for (int i = 0; i < 2; ++i) OK(tenon_call("relu", &x, 1, NULL, &x, NULL, 1));
  OK(tenon_get_stats(stats));
  CHECK(stats->cache_hits > 0 && stats->cache_misses > 0 && stats->cache_entries > 0);
  CHECK(stats->cache_evictions <= stats->cache_misses && stats->cache_bytes <= 1 << 20);
  CHECK(stats->packed_bytes <= stats->live_bytes && stats->live_bytes <= stats->peak_bytes);
  CHECK(stats->allocations > 0 && stats->weights_packed > 0 && guarded.beyond == 77);
  OK(tenon_clear_cache());
  OK(tenon_release_memory());
  OK(tenon_get_stats(stats));
  CHECK(stats->cache_entries == 0 && stats->pooled_bytes == 0);

  char* text = NULL;
  OK(tenon_system_info(&text));
  CHECK(mentions(text, tenon_version()));
  tenon_array_free(x);
}

/* A model of one node, Unknown(), at opset 17. */
static void errors(void) {
  static const char unknown[] = "\x3a\x0b\x0a\x09\x22\x07Unknown\x42\x02\x10\x11";
  const int64_t huge[] = {(int64_t)1 << 58};
  tenon_model* model = NULL;
  tenon_array* array = NULL;
  CHECK(tenon_model_load_bytes(unknown, sizeof unknown - 1, NULL, &model) == TENON_UNSUPPORTED);
  CHECK(tenon_array_zeros(TENON_F32, huge, 1, &array) == TENON_OUT_OF_MEMORY);
}

int main(int count, char** words) {
  if (count != 2) return 2;
  folder = words[1];
  arrays();
  operators();
  models();
  settings();
  errors();
  printf("Tenon %s: %d failures\n", tenon_version(), failures);
  return failures != 0;
}
