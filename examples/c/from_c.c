/* Calls Tenon from C: a convolution, and then the ONNX model that is named, if one is.
 *
 *   cc from_c.c $(pkg-config --cflags --libs tenon-c) -o from_c && ./from_c [model.onnx]
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

static void stop(const char* reason) {
  fprintf(stderr, "%s\n", reason);
  exit(EXIT_FAILURE);
}

static void check(tenon_status status) {
  if (status != TENON_OK) stop(tenon_last_error());
}

static void* allocate(size_t count, size_t size) {
  void* memory = calloc(count > 0 ? count : 1, size);
  if (memory == NULL) stop("out of memory");
  return memory;
}

/* Prints the shape and the first few values of an array of any dtype. */
static void print_array(const char* name, const tenon_array* array) {
  const int64_t* shape = NULL;
  size_t rank = 0;
  check(tenon_array_shape(array, &shape, &rank));
  printf("%s [", name);
  for (size_t axis = 0; axis < rank; ++axis)
    printf("%s%" PRId64, axis > 0 ? ", " : "", shape[axis]);
  printf("]:");

  tenon_array* floats = NULL;
  const void* data = NULL;
  size_t bytes = 0;
  check(tenon_array_copy(array, TENON_F32, &floats));
  check(tenon_array_data(floats, &data));
  check(tenon_array_bytes(floats, &bytes));
  const float* values = data;
  for (size_t i = 0; i < bytes / sizeof(float) && i < 8; ++i) printf(" %g", values[i]);
  printf("\n");
  tenon_array_free(floats);
}

static void convolve(void) {
  float pixels[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const float taps[4] = {1, 1, 1, -4};
  tenon_array* inputs[2] = {NULL, NULL};
  check(tenon_array_borrow(TENON_F32, (int64_t[]){1, 1, 4, 4}, NULL, 4, pixels, TENON_READ_ONLY,
                           NULL, NULL, &inputs[0]));
  check(
      tenon_array_from_data(TENON_F32, (int64_t[]){1, 1, 2, 2}, 4, taps, sizeof taps, &inputs[1]));

  tenon_options* attributes = NULL;
  check(tenon_options_create(&attributes));
  check(tenon_options_set_ints(attributes, "stride", (int64_t[]){2, 2}, 2));
  tenon_array* y = NULL;
  check(tenon_call("conv", inputs, 2, attributes, &y, NULL, 1));

  char* report = NULL;
  check(tenon_last_call(&report));
  printf("%s\n", report);
  print_array("conv", y);

  tenon_string_free(report);
  tenon_array_free(y);
  tenon_options_free(attributes);
  tenon_array_free(inputs[0]);
  tenon_array_free(inputs[1]);
}

/* Zeros that fit one of the model's inputs, with 1 for each size that may change. */
static tenon_array* zeros_for(const tenon_model* model, size_t index) {
  tenon_value_info info = {.struct_size = sizeof info};
  check(tenon_model_input(model, index, &info));
  if (info.rank < 0) stop("the model does not declare the shape of an input");
  int64_t* shape = allocate(info.rank, sizeof *shape);
  for (int axis = 0; axis < info.rank; ++axis) {
    shape[axis] = info.shape[axis] < 0 ? 1 : info.shape[axis];
  }
  tenon_array* zeros = NULL;
  check(tenon_array_zeros(info.dtype, shape, info.rank, &zeros));
  free(shape);
  return zeros;
}

static void run_model(const char* path) {
  tenon_model* model = NULL;
  size_t input_count = 0;
  size_t output_count = 0;
  check(tenon_model_load(path, NULL, &model));
  check(tenon_model_input_count(model, &input_count));
  check(tenon_model_output_count(model, &output_count));

  tenon_array** inputs = allocate(input_count, sizeof(tenon_array*));
  tenon_array** outputs = allocate(output_count, sizeof(tenon_array*));
  for (size_t i = 0; i < input_count; ++i) inputs[i] = zeros_for(model, i);
  check(tenon_model_run(model, NULL, inputs, input_count, outputs, output_count));

  for (size_t i = 0; i < output_count; ++i) {
    tenon_value_info info = {.struct_size = sizeof info};
    check(tenon_model_output(model, i, &info));
    print_array(info.name, outputs[i]);
    tenon_array_free(outputs[i]);
  }
  for (size_t i = 0; i < input_count; ++i) tenon_array_free(inputs[i]);
  free(outputs);
  free(inputs);
  tenon_model_free(model);
}

int main(int count, char** arguments) {
  convolve();
  if (count > 1) run_model(arguments[1]);

  tenon_stats stats = {.struct_size = sizeof stats};
  check(tenon_get_stats(&stats));
  printf("Tenon %s has %" PRIu64 " kernels in its cache\n", tenon_version(), stats.cache_entries);
  return EXIT_SUCCESS;
}
