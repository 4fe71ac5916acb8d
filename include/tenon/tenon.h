/* Tenon's C interface. Link tenon::c, or `pkg-config tenon-c`.
 *
 * - A function that can fail returns a status. It then gives out no result, and tenon_last_error
 *   says why. Arguments are checked before any array is written.
 * - A pointer may be NULL only where that is said, or if it points to no elements.
 * - A result whose type is a handle or `char*` belongs to the caller, who frees it with the
 *   matching function. Handles may be freed in any order, and freeing NULL does nothing.
 * - Calls that only read a handle are safe from many threads at once.
 * - Later versions only add functions, constants, option names and fields at the end of a struct.
 */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <stddef.h>
#include <stdint.h>

#define TENON_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef int32_t tenon_status;
enum {
  TENON_OK = 0,
  TENON_INVALID_ARGUMENT = 1, /* A pointer, shape, dtype, name or value that cannot be accepted. */
  TENON_FILE_ERROR = 2,       /* A file that is missing or damaged. */
  TENON_UNSUPPORTED = 3,      /* A valid request that this build, or strict mode, cannot serve. */
  TENON_OUT_OF_MEMORY = 4,
  TENON_CHECK_FAILURE = 5, /* In check mode, a kernel departed from the reference. */
  TENON_OTHER_ERROR = 6,
  TENON_CANCELLED = 7 /* A run was stopped by a cancel token. */
};

/** The message of this thread's latest failure, or "". It is valid until the next one. */
TENON_C_API const char* tenon_last_error(void);

TENON_C_API void tenon_string_free(char* text);

/* Arrays */

typedef int32_t tenon_dtype;
enum {
  TENON_DTYPE_UNKNOWN = 0, /* Only in a tenon_value_info. */
  TENON_F32 = 1,
  TENON_F64 = 2,
  TENON_BF16 = 3,
  TENON_F16 = 4,
  TENON_I8 = 5,
  TENON_U8 = 6,
  TENON_I32 = 7,
  TENON_I64 = 8,
  TENON_BOOL = 9, /* One byte. Any but 0 is read as true, and Tenon writes 1. */
  TENON_I16 = 10,
  TENON_U16 = 11,
  TENON_U32 = 12,
  TENON_U64 = 13
};

/** Flags for memory that is borrowed or lent. */
enum { TENON_READ_ONLY = 1 };

/** A handle on an array. The elements live as long as any handle or view of them. */
typedef struct tenon_array tenon_array;

/** An array of zeros. */
TENON_C_API tenon_status tenon_array_zeros(tenon_dtype dtype, const int64_t* shape, size_t rank,
                                           tenon_array** result);

/** A copy of the row-major elements at `data`, of which there must be exactly `bytes` bytes. */
TENON_C_API tenon_status tenon_array_from_data(tenon_dtype dtype, const int64_t* shape, size_t rank,
                                               const void* data, size_t bytes,
                                               tenon_array** result);

/** An array over the caller's memory, which may be written between calls.
 *
 * `strides` count elements and are not negative; NULL means row-major. `release`, unless it is
 * NULL, is called with `context` on the thread that drops the last use. After a failure it is not.
 */
TENON_C_API tenon_status tenon_array_borrow(tenon_dtype dtype, const int64_t* shape,
                                            const int64_t* strides, size_t rank, void* data,
                                            uint32_t flags, void (*release)(void* context),
                                            void* context, tenon_array** result);

/** Another handle on the same elements. */
TENON_C_API tenon_status tenon_array_share(const tenon_array* array, tenon_array** result);

/** A row-major copy, cast to `dtype`. */
TENON_C_API tenon_status tenon_array_copy(const tenon_array* array, tenon_dtype dtype,
                                          tenon_array** result);

TENON_C_API void tenon_array_free(tenon_array* array);

TENON_C_API tenon_status tenon_array_dtype(const tenon_array* array, tenon_dtype* dtype);

/** The size along each axis, valid as long as the handle. */
TENON_C_API tenon_status tenon_array_shape(const tenon_array* array, const int64_t** shape,
                                           size_t* rank);

/** The bytes that the elements take in row-major order. */
TENON_C_API tenon_status tenon_array_bytes(const tenon_array* array, size_t* bytes);

/** Copies the elements out in row-major order, whatever the layout. `bytes` must be exact. */
TENON_C_API tenon_status tenon_array_read(const tenon_array* array, void* destination,
                                          size_t bytes);

/** Overwrites the elements with row-major ones. `bytes` must be exact. */
TENON_C_API tenon_status tenon_array_write(tenon_array* array, const void* source, size_t bytes);

/** The row-major elements, for as long as they live. It fails on a view with gaps. */
TENON_C_API tenon_status tenon_array_data(const tenon_array* array, const void** data);

/** As tenon_array_data, to be written at any later time. */
TENON_C_API tenon_status tenon_array_mutable_data(tenon_array* array, void** data);

/** Promises that no pointer borrowed or lent so far will be written again. Until then a weight
 * whose memory others can write is packed anew for every call. */
TENON_C_API tenon_status tenon_array_freeze(tenon_array* array);

/* DLPack. No element is copied. */

struct DLManagedTensorVersioned;
struct DLManagedTensor;

/** An array over a CPU tensor. On success Tenon owns the tensor, and calls its deleter. */
TENON_C_API tenon_status tenon_array_from_dlpack(struct DLManagedTensorVersioned* tensor,
                                                 tenon_array** result);

/** A tensor over the array, which its receiver deletes. It is read-only if the array is, or if
 * `flags` has TENON_READ_ONLY. */
TENON_C_API tenon_status tenon_array_to_dlpack(const tenon_array* array, uint32_t flags,
                                               struct DLManagedTensorVersioned** result);

/** As tenon_array_from_dlpack, for the struct from before DLPack 1.0. */
TENON_C_API tenon_status tenon_array_from_legacy_dlpack(struct DLManagedTensor* tensor,
                                                        tenon_array** result);

/** As tenon_array_to_dlpack. That struct cannot say "read-only", so such an array fails. */
TENON_C_API tenon_status tenon_array_to_legacy_dlpack(const tenon_array* array,
                                                      struct DLManagedTensor** result);

/* Options */

/** Values by name: an operator's attributes, settings, or a model's options.
 *
 * The function that takes them checks the names and keeps no reference. Setting a name again
 * replaces its value. Dtypes and other choices are strings, such as "f32" and "nearest".
 */
typedef struct tenon_options tenon_options;

TENON_C_API tenon_status tenon_options_create(tenon_options** result);
TENON_C_API void tenon_options_free(tenon_options* options);

TENON_C_API tenon_status tenon_options_set_bool(tenon_options* options, const char* name,
                                                int32_t value);
TENON_C_API tenon_status tenon_options_set_int(tenon_options* options, const char* name,
                                               int64_t value);
TENON_C_API tenon_status tenon_options_set_real(tenon_options* options, const char* name,
                                                double value);
TENON_C_API tenon_status tenon_options_set_string(tenon_options* options, const char* name,
                                                  const char* value);
TENON_C_API tenon_status tenon_options_set_ints(tenon_options* options, const char* name,
                                                const int64_t* values, size_t count);
TENON_C_API tenon_status tenon_options_set_reals(tenon_options* options, const char* name,
                                                 const double* values, size_t count);
TENON_C_API tenon_status tenon_options_set_strings(tenon_options* options, const char* name,
                                                   const char* const* values, size_t count);

/* Operators */

/** What an operator does with one of its outputs. */
typedef int32_t tenon_request;
enum {
  TENON_WRITE = 0,    /* Overwrite the given array, which may alias an input, or make a new one. */
  TENON_IN_PLACE = 1, /* As TENON_WRITE; with no array given, overwrite the first input. */
  TENON_ADD = 2,      /* Add to the given array. */
  TENON_SKIP = 3      /* Leave the entry alone; the result need not be computed. */
};

/** Calls an operator or a composed function by name, for the first `output_count` of its outputs.
 *
 * A NULL among `inputs` leaves an optional one out, and `attributes` may be NULL. Each entry of
 * `outputs` is the array to write, or NULL to receive a new handle. `requests` has one entry for
 * each, or is NULL for TENON_WRITE throughout.
 */
TENON_C_API tenon_status tenon_call(const char* name, tenon_array* const* inputs,
                                    size_t input_count, const tenon_options* attributes,
                                    tenon_array** outputs, const tenon_request* requests,
                                    size_t output_count);

/** The name of every operator, one on each line. */
TENON_C_API tenon_status tenon_operator_names(char** text);

/** Likewise the functions that are made of operators, such as "sort", "var" and "svd". */
TENON_C_API tenon_status tenon_composed_function_names(char** text);

/** Its inputs, attributes with their defaults, and outputs: "softmax(x; axis=-1) -> y". */
TENON_C_API tenon_status tenon_operator_signature(const char* name, char** text);

/* Random arrays */

/** A stream of random numbers that depends on its seed alone. It needs one thread at a time. */
typedef struct tenon_generator tenon_generator;

TENON_C_API tenon_status tenon_generator_create(uint64_t seed, tenon_generator** result);
TENON_C_API void tenon_generator_free(tenon_generator* generator);

/** The next 64 bits, as for the attribute "seed" of "multinomial" or the input "draw" of "dropout".
 */
TENON_C_API tenon_status tenon_generator_draw(tenon_generator* generator, int64_t* bits);

/** A floating array from the standard normal distribution. */
TENON_C_API tenon_status tenon_array_randn(tenon_dtype dtype, const int64_t* shape, size_t rank,
                                           tenon_generator* generator, tenon_array** result);

/** A floating array, uniform in [0, 1). */
TENON_C_API tenon_status tenon_array_rand(tenon_dtype dtype, const int64_t* shape, size_t rank,
                                          tenon_generator* generator, tenon_array** result);

/** An array of integers, uniform in [low, high). */
TENON_C_API tenon_status tenon_array_randint(tenon_dtype dtype, const int64_t* shape, size_t rank,
                                             int64_t low, int64_t high, tenon_generator* generator,
                                             tenon_array** result);

/** The i64 vector 0 ... count - 1 in random order. */
TENON_C_API tenon_status tenon_array_randperm(int64_t count, tenon_generator* generator,
                                              tenon_array** result);

/* Gradients. tenon_call records its calls on arrays that require them. */

TENON_C_API tenon_status tenon_array_set_requires_grad(tenon_array* array, int32_t required);

/** Whether the array requires gradients, or was computed from one that does. */
TENON_C_API tenon_status tenon_array_requires_grad(const tenon_array* array, int32_t* required);

/** A view of the same elements through which no gradient flows. */
TENON_C_API tenon_status tenon_array_detach(const tenon_array* array, tenon_array** result);

/** The gradient of `output` with respect to each of `count` inputs.
 *
 * `output_gradient` may be NULL if the output has one element. The only option is "keep_graph",
 * which allows another walk over the same calls. A NULL entry of `gradients` receives a new handle.
 * If all entries are arrays, the gradients are added to them.
 */
TENON_C_API tenon_status tenon_grad(const tenon_array* output, const tenon_array* output_gradient,
                                    tenon_array* const* inputs, size_t count,
                                    const tenon_options* options, tenon_array** gradients);

/** Between these two, the thread's calls are not recorded. The pairs may nest. */
TENON_C_API tenon_status tenon_no_grad_begin(void);
TENON_C_API tenon_status tenon_no_grad_end(void);

/* Optimisers. Each needs one thread at a time. */

typedef struct tenon_optimizer tenon_optimizer;

/** Takes `count` parameters under distinct names, and makes them require gradients.
 *
 * `kind` is "sgd", with the options "momentum", "weight_decay" and "nesterov", or "adamw", with
 * "beta1", "beta2", "epsilon" and "weight_decay".
 */
TENON_C_API tenon_status tenon_optimizer_create(const char* kind, const char* const* names,
                                                tenon_array* const* parameters, size_t count,
                                                double learning_rate, const tenon_options* options,
                                                tenon_optimizer** result);
TENON_C_API void tenon_optimizer_free(tenon_optimizer* optimizer);

/** Updates each parameter in place with the gradient at its position. If it fails, nothing changes.
 */
TENON_C_API tenon_status tenon_optimizer_step(tenon_optimizer* optimizer,
                                              tenon_array* const* gradients, size_t count);

TENON_C_API tenon_status tenon_optimizer_set_learning_rate(tenon_optimizer* optimizer, double rate);
TENON_C_API tenon_status tenon_optimizer_learning_rate(const tenon_optimizer* optimizer,
                                                       double* rate);
/** The number of steps taken. */
TENON_C_API tenon_status tenon_optimizer_steps(const tenon_optimizer* optimizer, int64_t* steps);

/** The learning rate after `step` steps, on a schedule that warms up to `peak`.
 *
 * `options` may be NULL. They are "warmup_steps", "decay" ("constant", "linear" or "cosine"),
 * "total_steps" and "floor".
 */
TENON_C_API tenon_status tenon_scheduled_learning_rate(double peak, const tenon_options* options,
                                                       int64_t step, double* rate);

/** Scales the gradients in place so that their 2-norm is at most `max_norm`. `norm`, which may be
 * NULL, receives the norm that they had. */
TENON_C_API tenon_status tenon_clip_grad_norm(tenon_array* const* gradients, size_t count,
                                              double max_norm, double* norm);

/** Saves named arrays, an optimiser and a generator in a file that C++ and Python read too. Either
 * of the last two may be NULL. The file replaces an old one in one step or not at all. */
TENON_C_API tenon_status tenon_checkpoint_save(const char* path, const char* const* names,
                                               tenon_array* const* arrays, size_t count,
                                               tenon_optimizer* optimizer,
                                               tenon_generator* generator);

/** Overwrites them with those of the file. One that does not fit changes nothing. */
TENON_C_API tenon_status tenon_checkpoint_load(const char* path, const char* const* names,
                                               tenon_array* const* arrays, size_t count,
                                               tenon_optimizer* optimizer,
                                               tenon_generator* generator);

/* Models. In a build without the ONNX importer these give TENON_UNSUPPORTED. */

/** A loaded ONNX model, which many threads may run at once. */
typedef struct tenon_model tenon_model;

/** Loads a file. A large one stays open, and a run that finds it written since fails.
 *
 * `options` may be NULL. They are threads, backend, precision, winograd, strict, flush_denormals,
 * exact_nan, fuse, keep_f32, max_programs, compile, data_folder and grow_in_place.
 */
TENON_C_API tenon_status tenon_model_load(const char* path, const tenon_options* options,
                                          tenon_model** result);

/** As tenon_model_load, from a copy of the bytes of such a file. */
TENON_C_API tenon_status tenon_model_load_bytes(const void* data, size_t bytes,
                                                const tenon_options* options, tenon_model** result);

/** A model that gives these outputs or inner values, and computes only what they need. */
TENON_C_API tenon_status tenon_model_with_outputs(const tenon_model* model,
                                                  const char* const* names, size_t count,
                                                  tenon_model** result);

/** The same model, whose random nodes start the series of runs that this seed gives. */
TENON_C_API tenon_status tenon_model_with_seed(const tenon_model* model, uint64_t seed,
                                               tenon_model** result);

TENON_C_API void tenon_model_free(tenon_model* model);

/** The value of a property in the model's metadata, or NULL. It lives as long as the model. */
TENON_C_API tenon_status tenon_model_property(const tenon_model* model, const char* key,
                                              const char** value);

/** One of a model's inputs or outputs, as it is declared. Its pointers live as long as the model.
 */
typedef struct tenon_value_info {
  size_t struct_size; /* Set by the caller to sizeof(tenon_value_info). */
  const char* name;
  const char* type; /* As in "f32[batch, 3, 224, 224]". */
  tenon_dtype dtype;
  int32_t rank;                       /* -1 if it is not declared. */
  const int64_t* shape;               /* -1 for a size that may change. */
  const char* const* dimension_names; /* "" for a size that has no name. */
} tenon_value_info;

TENON_C_API tenon_status tenon_model_input_count(const tenon_model* model, size_t* count);
TENON_C_API tenon_status tenon_model_output_count(const tenon_model* model, size_t* count);
TENON_C_API tenon_status tenon_model_input(const tenon_model* model, size_t index,
                                           tenon_value_info* info);
TENON_C_API tenon_status tenon_model_output(const tenon_model* model, size_t index,
                                            tenon_value_info* info);

/** Runs the model. With `input_names` NULL, the inputs are in the model's order.
 *
 * `outputs` has an entry for each of the model's, in its order: the array to write, or NULL to
 * receive a new handle.
 */
TENON_C_API tenon_status tenon_model_run(const tenon_model* model, const char* const* input_names,
                                         tenon_array* const* inputs, size_t input_count,
                                         tenon_array** outputs, size_t output_count);

/** Compiles the model ahead of a run on inputs of these shapes, named as for tenon_model_run. An
 * input whose declared shape is fixed may be left out. */
TENON_C_API tenon_status tenon_model_prepare(const tenon_model* model,
                                             const char* const* input_names,
                                             const int64_t* const* shapes, const size_t* ranks,
                                             size_t input_count);

/* Language models, which take and give token ids. A call that fails leaves its sequences as they
 * were. One thread at a time may use a sequence, and any number may share a decoder. */

typedef struct tenon_decoder tenon_decoder;
/** The tokens that a decoder has been fed, and their cache. */
typedef struct tenon_sequence tenon_sequence;
/** A stream of new tokens. */
typedef struct tenon_generation tenon_generation;

/** Loads a GGUF file or a checkpoint's folder.
 *
 * `options` may be NULL. They are weights ("stored", "q8" or "q4"), threads, and cache ("f16" or
 * "f32").
 */
TENON_C_API tenon_status tenon_decoder_load(const char* path, const tenon_options* options,
                                            tenon_decoder** result);
TENON_C_API void tenon_decoder_free(tenon_decoder* decoder);

/** Its pointers live as long as the decoder's handle. */
typedef struct tenon_decoder_info {
  size_t struct_size; /* Set by the caller to sizeof(tenon_decoder_info). */
  const char* architecture;
  int64_t layers;
  int64_t width;
  int64_t feed_forward_width;
  int64_t heads;
  int64_t key_heads;
  int64_t head_size;
  int64_t vocabulary;
  int64_t context; /* The most tokens that a sequence may hold. */
  const int64_t* end_tokens;
  size_t end_token_count;
  int64_t parameters;
  uint64_t weight_bytes;
  uint64_t cache_bytes_per_token;
} tenon_decoder_info;

TENON_C_API tenon_status tenon_decoder_describe(const tenon_decoder* decoder,
                                                tenon_decoder_info* info);

/** An empty sequence. */
TENON_C_API tenon_status tenon_decoder_start(const tenon_decoder* decoder, tenon_sequence** result);
TENON_C_API void tenon_sequence_free(tenon_sequence* sequence);

/** A flag for feeding: the logits after each token, as [count, vocabulary]. */
enum { TENON_ALL_LOGITS = 1 };

/** Appends one token or more, and gives the f32 logits [vocabulary] for the next as a new array. */
TENON_C_API tenon_status tenon_sequence_feed(tenon_sequence* sequence, const int64_t* tokens,
                                             size_t count, uint32_t flags, tenon_array** logits);

/** The same for several sequences in one step. Each list has an entry for each of them. */
TENON_C_API tenon_status tenon_decoder_feed(const tenon_decoder* decoder,
                                            tenon_sequence* const* sequences,
                                            const int64_t* const* tokens,
                                            const size_t* token_counts, size_t sequence_count,
                                            uint32_t flags, tenon_array** logits);

/** Keeps the first `length` tokens. */
TENON_C_API tenon_status tenon_sequence_truncate(tenon_sequence* sequence, int64_t length);
/** A sequence with a copy of the tokens and of the cache. */
TENON_C_API tenon_status tenon_sequence_fork(const tenon_sequence* sequence,
                                             tenon_sequence** result);
TENON_C_API tenon_status tenon_sequence_length(const tenon_sequence* sequence, int64_t* length);
/** The tokens as a new i64 array. */
TENON_C_API tenon_status tenon_sequence_tokens(const tenon_sequence* sequence,
                                               tenon_array** result);

/** Generates what follows once the prompt has been appended.
 *
 * `options` may be NULL. They are max_tokens, temperature, top_k, top_p, seed, end_tokens (up to
 * eight) and prompt_lookup.
 */
TENON_C_API tenon_status tenon_sequence_generate(tenon_sequence* sequence, const int64_t* prompt,
                                                 size_t count, const tenon_options* options,
                                                 tenon_generation** result);
TENON_C_API void tenon_generation_free(tenon_generation* generation);

typedef int32_t tenon_stop_reason;
enum {
  TENON_STOP_NONE = 0,
  TENON_STOP_END_TOKEN = 1,
  TENON_STOP_MAX_TOKENS = 2,
  TENON_STOP_CONTEXT_FULL = 3
};

/** Gives the next token and TENON_STOP_NONE, or why there is none. The token is then the end token
 * that stopped it, or -1. */
TENON_C_API tenon_status tenon_generation_next(tenon_generation* generation, int64_t* token,
                                               tenon_stop_reason* reason);

/* Low-rank adapters, with the names and files of the PEFT library */

typedef struct tenon_lora tenon_lora;

/** A new adapter for some of `count` linear layers.
 *
 * `options` may be NULL. They are rank, alpha, dropout, targets, target_pattern, seed and
 * base_model; and "transposed" and "heads", which name the layers that are so.
 */
TENON_C_API tenon_status tenon_lora_create(const char* const* names, const int64_t* in_features,
                                           const int64_t* out_features, size_t count,
                                           const tenon_options* options, tenon_lora** result);

/** The same for the layers of the decoder at `path`, without the last two options. */
TENON_C_API tenon_status tenon_lora_create_for_decoder(const char* path,
                                                       const tenon_options* options,
                                                       tenon_lora** result);

TENON_C_API tenon_status tenon_lora_load(const char* folder, tenon_lora** result);
TENON_C_API tenon_status tenon_lora_save(const tenon_lora* lora, const char* folder);
TENON_C_API void tenon_lora_free(tenon_lora* lora);

TENON_C_API tenon_status tenon_lora_parameter_count(const tenon_lora* lora, size_t* count);

/** A new handle on a parameter, and its name, which lives as long as `lora`. */
TENON_C_API tenon_status tenon_lora_parameter(const tenon_lora* lora, size_t index,
                                              const char** name, tenon_array** result);

/** Fails unless each layer that it adapts is among these, with the same sizes. */
TENON_C_API tenon_status tenon_lora_require_fit(const tenon_lora* lora, const char* const* names,
                                                const int64_t* in_features,
                                                const int64_t* out_features, size_t count);

/** y, the layer's result for x, plus the adapter's term. With a NULL `generator` there is no
 * dropout. */
TENON_C_API tenon_status tenon_lora_apply(const tenon_lora* lora, const char* layer,
                                          const tenon_array* x, const tenon_array* y,
                                          tenon_generator* generator, tenon_array** result);

/** What merging adds to a layer's weight: f32 [out, in], or if `transposed` [in, out]. */
TENON_C_API tenon_status tenon_lora_delta(const tenon_lora* lora, const char* layer,
                                          int64_t in_features, int64_t out_features,
                                          int32_t transposed, tenon_array** result);

/** As tenon_decoder_load, with a copy of the adapter applied beside the weights. */
TENON_C_API tenon_status tenon_decoder_load_adapted(const char* path, const tenon_lora* lora,
                                                    const tenon_options* options,
                                                    tenon_decoder** result);

/** Adds the adapter to the weights of the decoder at `path`, and saves a checkpoint in a folder
 * that is new or empty. `options` may be NULL. They are dtype, shard_bytes and weights. */
TENON_C_API tenon_status tenon_decoder_save_merged(const char* path, const tenon_lora* lora,
                                                   const char* folder,
                                                   const tenon_options* options);

/** A decoder whose results are recorded for the gradients of its adapter's parameters. */
typedef struct tenon_trainable_decoder tenon_trainable_decoder;

/** `options` may be NULL. They are weights, recompute and seed. */
TENON_C_API tenon_status tenon_trainable_decoder_load(const char* path, const tenon_lora* lora,
                                                      const tenon_options* options,
                                                      tenon_trainable_decoder** result);
TENON_C_API void tenon_trainable_decoder_free(tenon_trainable_decoder* decoder);

/** The logits [batch, length, vocabulary] after tokens [batch, length]. The only option is
 * "training", without which there is no dropout. */
TENON_C_API tenon_status tenon_trainable_decoder_logits(tenon_trainable_decoder* decoder,
                                                        const tenon_array* tokens,
                                                        const tenon_options* options,
                                                        tenon_array** result);

/** The cross-entropy of each position's logits with the next position's label, unless that is -100.
 * With NULL `labels` the tokens serve. The options are reduction and training. */
TENON_C_API tenon_status tenon_trainable_decoder_loss(tenon_trainable_decoder* decoder,
                                                      const tenon_array* tokens,
                                                      const tenon_array* labels,
                                                      const tenon_options* options,
                                                      tenon_array** result);

/** These two copy the state of its dropout to a generator and from one, as for a checkpoint. */
TENON_C_API tenon_status tenon_trainable_decoder_get_generator(
    const tenon_trainable_decoder* decoder, tenon_generator* generator);
TENON_C_API tenon_status tenon_trainable_decoder_set_generator(tenon_trainable_decoder* decoder,
                                                               const tenon_generator* generator);

/* ONNX models that are trained further */

typedef struct tenon_trainable tenon_trainable;

/** `options` may be NULL. They are those of tenon_model_load, and frozen, recompute and seed. */
TENON_C_API tenon_status tenon_trainable_load(const char* path, const tenon_options* options,
                                              tenon_trainable** result);
TENON_C_API void tenon_trainable_free(tenon_trainable* model);

/** The same model, giving these outputs or inner values. */
TENON_C_API tenon_status tenon_trainable_with_outputs(const tenon_trainable* model,
                                                      const char* const* names, size_t count,
                                                      tenon_trainable** result);

/** These four are as those of tenon_model. */
TENON_C_API tenon_status tenon_trainable_input_count(const tenon_trainable* model, size_t* count);
TENON_C_API tenon_status tenon_trainable_output_count(const tenon_trainable* model, size_t* count);
TENON_C_API tenon_status tenon_trainable_input(const tenon_trainable* model, size_t index,
                                               tenon_value_info* info);
TENON_C_API tenon_status tenon_trainable_output(const tenon_trainable* model, size_t index,
                                                tenon_value_info* info);

/** `group` is "parameters", "weights", "statistics" or "state". */
TENON_C_API tenon_status tenon_trainable_array_count(const tenon_trainable* model,
                                                     const char* group, size_t* count);

/** Gives new handles on all `count` arrays of a group, and their names, which live as long as
 * `model`. */
TENON_C_API tenon_status tenon_trainable_arrays(tenon_trainable* model, const char* group,
                                                const char** names, tenon_array** arrays,
                                                size_t count);

/** These two take names of weights, in which * and ? are wildcards. */
TENON_C_API tenon_status tenon_trainable_freeze(tenon_trainable* model, const char* const* patterns,
                                                size_t count);
TENON_C_API tenon_status tenon_trainable_unfreeze(tenon_trainable* model,
                                                  const char* const* patterns, size_t count);

/** Puts a copy of an array of the same dtype and rank in place of a weight. */
TENON_C_API tenon_status tenon_trainable_replace(tenon_trainable* model, const char* name,
                                                 const tenon_array* array);

/** As tenon_model_run, recorded for tenon_grad. Each entry of `outputs` must be NULL, and gets a
 * new array. The only option is "training", which is false by default. */
TENON_C_API tenon_status tenon_trainable_forward(const tenon_trainable* model,
                                                 const char* const* input_names,
                                                 tenon_array* const* inputs, size_t input_count,
                                                 const tenon_options* options,
                                                 tenon_array** outputs, size_t output_count);

/** Writes an ONNX file, in one step or not at all. The only option is "external_data". */
TENON_C_API tenon_status tenon_trainable_save(const tenon_trainable* model, const char* path,
                                              const tenon_options* options);

/** These two copy the state of its dropout to a generator and from one, as for a checkpoint. */
TENON_C_API tenon_status tenon_trainable_get_generator(const tenon_trainable* model,
                                                       tenon_generator* generator);
TENON_C_API tenon_status tenon_trainable_set_generator(tenon_trainable* model,
                                                       const tenon_generator* generator);

/** As tenon_lora_create_for_decoder, for the model's linear layers. */
TENON_C_API tenon_status tenon_lora_create_for_model(const tenon_trainable* model,
                                                     const tenon_options* options,
                                                     tenon_lora** result);

/** Freezes all weights, and applies the adapter beside its layers. The two share its arrays. */
TENON_C_API tenon_status tenon_trainable_set_adapter(tenon_trainable* model,
                                                     const tenon_lora* lora);

/** Adds the adapter to the weights and drops it. */
TENON_C_API tenon_status tenon_trainable_merge_adapter(tenon_trainable* model);

/* Settings */

/** Changes the process's defaults: threads, backend, precision, winograd, strict, flush_denormals,
 * check and log, and the bounds cache_bytes, cache_entries and onednn_cache_entries. */
TENON_C_API tenon_status tenon_configure(const tenon_options* settings);

/** Settings that hold on one thread. */
typedef struct tenon_scope tenon_scope;

/** Overrides the defaults on this thread, the cache's bounds aside, until tenon_scope_end. */
TENON_C_API tenon_status tenon_scope_begin(const tenon_options* settings, tenon_scope** result);

/** Ends and frees a scope. It fails on any thread but the one that began it. */
TENON_C_API tenon_status tenon_scope_end(tenon_scope* scope);

/** The number of threads that a call on this thread may use. */
TENON_C_API tenon_status tenon_num_threads(int32_t* threads);

/** Sends each line of the log to `handler`, from any thread; NULL restores standard error. */
TENON_C_API tenon_status tenon_set_log_handler(void (*handler)(const char* line, void* context),
                                               void* context);

/** Adds the choices in a file from `tenon tune` to the process's. One that is missing, damaged or
 * made for another machine is no failure: it logs a warning, and `loaded` becomes 0. */
TENON_C_API tenon_status tenon_load_tuning(const char* path, int32_t* loaded);

/** Takes the memory of arrays, packed weights, arenas and scratch from `allocate`, which gives NULL
 * if it has no room. Both functions are called from any thread, and must not call Tenon. With both
 * NULL, Tenon's pool serves again. Memory in use goes back to where it came from. */
TENON_C_API tenon_status tenon_set_allocator(
    void* (*allocate)(size_t bytes, size_t alignment, void* context),
    void (*deallocate)(void* data, size_t bytes, size_t alignment, void* context), void* context);

/* Cancelling. A run ends with TENON_CANCELLED at its next step, and its model stays usable. Arrays
 * given for its outputs may then be partly written. */

/** A request to stop, which many threads may use at once. */
typedef struct tenon_cancel_token tenon_cancel_token;

TENON_C_API tenon_status tenon_cancel_token_create(tenon_cancel_token** result);
TENON_C_API void tenon_cancel_token_free(tenon_cancel_token* token);

/** Cancels now, for good. */
TENON_C_API tenon_status tenon_cancel(const tenon_cancel_token* token);

/** Cancels once `seconds` have passed, unless an earlier deadline is set. */
TENON_C_API tenon_status tenon_cancel_after(const tenon_cancel_token* token, double seconds);

/** Lets `token` stop the runs on this thread, until tenon_scope_end. */
TENON_C_API tenon_status tenon_cancel_scope_begin(const tenon_cancel_token* token,
                                                  tenon_scope** result);

/* Statistics */

/** The state of the process's kernel cache and memory. Counts run from its start. */
typedef struct tenon_stats {
  size_t struct_size; /* Set by the caller to sizeof(tenon_stats). */
  uint64_t cache_hits;
  uint64_t cache_misses;
  uint64_t cache_evictions;
  uint64_t cache_entries;
  uint64_t cache_bytes;
  uint64_t live_bytes;     /* Arrays, packed weights and scratch in use. */
  uint64_t peak_bytes;     /* The most live bytes since tenon_release_memory. */
  uint64_t pooled_bytes;   /* Freed, and kept for reuse. */
  uint64_t packed_bytes;   /* The part of the live bytes that is packed weights. */
  uint64_t allocations;    /* Buffers handed out, from the pool or not. */
  uint64_t weights_packed; /* Times that a weight was reordered for a kernel. */
  uint64_t program_bytes;  /* The graphs and steps of models; not in the live bytes. */
} tenon_stats;

TENON_C_API tenon_status tenon_get_stats(tenon_stats* stats);

/** Drops every cached kernel. */
TENON_C_API tenon_status tenon_clear_cache(void);

/** Clears the cache and returns pooled buffers and scratch to the operating system. */
TENON_C_API tenon_status tenon_release_memory(void);

/** One line on this thread's latest operator call: what ran it, and why others declined. */
TENON_C_API tenon_status tenon_last_call(char** text);

/** The CPU and the libraries that Tenon runs on, one fact on each line. */
TENON_C_API tenon_status tenon_system_info(char** text);

/** Tenon's version, as in "0.1.0". */
TENON_C_API const char* tenon_version(void);

#ifdef __cplusplus
}
#endif

#endif
