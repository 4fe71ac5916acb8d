/* Trains a network of two layers to tell whether the coordinates of a point have one sign. */

#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

enum { POINTS = 256, HIDDEN = 32, STEPS = 600, PARAMETERS = 3 };

static void check(tenon_status status) {
  if (status == TENON_OK) return;
  fprintf(stderr, "%s\n", tenon_last_error());
  exit(1);
}

/* Calls an operator on up to three arrays, and replaces the first with the result. */
static void update(tenon_array** x, const char* name, tenon_array* second, tenon_array* third,
                   const tenon_options* attributes) {
  tenon_array* const inputs[] = {*x, second, third};
  const size_t count = third != NULL ? 3 : second != NULL ? 2 : 1;
  tenon_array* result = NULL;
  check(tenon_call(name, inputs, count, attributes, &result, NULL, 1));
  tenon_array_free(*x);
  *x = result;
}

static tenon_array* logits_of(const tenon_array* points, tenon_array* const* parameters) {
  tenon_array* y = NULL;
  check(tenon_array_detach(points, &y));
  update(&y, "linear", parameters[0], parameters[1], NULL);
  update(&y, "relu", NULL, NULL, NULL);
  update(&y, "linear", parameters[2], NULL, NULL);
  return y;
}

static tenon_array* first_weight(int64_t outputs, int64_t inputs, tenon_generator* generator) {
  const int64_t shape[] = {outputs, inputs};
  int64_t seed = 0;
  tenon_options* attributes = NULL;
  tenon_array* weight = NULL;
  check(tenon_generator_draw(generator, &seed));
  check(tenon_options_create(&attributes));
  check(tenon_options_set_ints(attributes, "shape", shape, 2));
  check(tenon_options_set_int(attributes, "seed", seed));
  check(tenon_call("kaiming_uniform", NULL, 0, attributes, &weight, NULL, 1));
  tenon_options_free(attributes);
  return weight;
}

static void train(const tenon_array* points, tenon_array* labels, tenon_array* const* parameters) {
  const char* const names[PARAMETERS] = {"hidden.weight", "hidden.bias", "output.weight"};
  tenon_optimizer* optimizer = NULL;
  check(tenon_optimizer_create("adamw", names, parameters, PARAMETERS, 0.05, NULL, &optimizer));
  for (int step = 0; step < STEPS; ++step) {
    tenon_array* gradients[PARAMETERS] = {NULL};
    tenon_array* loss = logits_of(points, parameters);
    update(&loss, "cross_entropy", labels, NULL, NULL);
    check(tenon_grad(loss, NULL, parameters, PARAMETERS, NULL, gradients));
    check(tenon_optimizer_step(optimizer, gradients, PARAMETERS));

    float value = 0;
    check(tenon_array_read(loss, &value, sizeof(value)));
    if (step % 100 == 0) printf("step %3d: loss %.4f\n", step, value);
    tenon_array_free(loss);
    for (int i = 0; i < PARAMETERS; ++i) tenon_array_free(gradients[i]);
  }
  tenon_optimizer_free(optimizer);
}

int main(void) {
  const int64_t shape[] = {POINTS, 2};
  const int64_t hidden = HIDDEN;
  tenon_generator* generator = NULL;
  tenon_array* points = NULL;
  tenon_array* labels = NULL;
  float coordinates[POINTS][2];
  int64_t classes[POINTS];
  check(tenon_generator_create(1, &generator));
  check(tenon_array_randn(TENON_F32, shape, 2, generator, &points));
  check(tenon_array_read(points, coordinates, sizeof(coordinates)));
  for (int i = 0; i < POINTS; ++i) classes[i] = coordinates[i][0] * coordinates[i][1] > 0;
  check(tenon_array_from_data(TENON_I64, shape, 1, classes, sizeof(classes), &labels));

  tenon_array* parameters[PARAMETERS] = {NULL};
  parameters[0] = first_weight(HIDDEN, 2, generator);
  check(tenon_array_randn(TENON_F32, &hidden, 1, generator, &parameters[1]));
  parameters[2] = first_weight(2, HIDDEN, generator);
  train(points, labels, parameters);

  float scores[POINTS][2];
  check(tenon_no_grad_begin());
  tenon_array* logits = logits_of(points, parameters);
  check(tenon_no_grad_end());
  check(tenon_array_read(logits, scores, sizeof(scores)));
  int right = 0;
  for (int i = 0; i < POINTS; ++i) right += (scores[i][1] > scores[i][0]) == classes[i];
  printf("right on %d of %d points\n", right, POINTS);

  for (int i = 0; i < PARAMETERS; ++i) tenon_array_free(parameters[i]);
  tenon_array_free(logits);
  tenon_array_free(labels);
  tenon_array_free(points);
  tenon_generator_free(generator);
  return 0;
}
