/* fusegraph: an embeddable fused-graph execution engine. MIT licence.
 *
 * Describe a graph, plan it for a device, then run the plan through an execution handle.
 *
 * Errors: a call that can fail returns an fg_status, leaves its objects as they were and sets the
 * calling thread's fg_last_error(). The library never aborts, exits or prints.
 *
 * Ownership: a handle keeps alive what it was made from, so handles may be destroyed in any order.
 * Destructors take the handle's address, clear it and accept NULL. Returned strings and structs
 * live as long as the handle that they came from. Arguments are copied unless stated.
 *
 * Threads: contexts, devices, finished graphs and plans may be shared. A graph under construction
 * and an execution belong to one thread at a time.
 *
 * Compatibility: a struct that you fill begins with its own size, and zero is every field's
 * default. In C the FG_*() macros set the size; in C++ fusegraph.hpp has functions that do.
 * Structs only ever grow at the end, and enumerators keep their numbers. No struct ends in padding:
 * a field called `unused` takes its place, and is never read. */
#ifndef FUSEGRAPH_H
#define FUSEGRAPH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define FG_API __attribute__((visibility("default")))
#else
#define FG_API
#endif

#define FG_STRUCT(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

typedef struct fg_context fg_context;
typedef struct fg_device fg_device;
typedef struct fg_graph fg_graph;
typedef struct fg_plan fg_plan;
typedef struct fg_execution fg_execution;
typedef struct fg_tensor_file fg_tensor_file;

/* ---- Status ---- */

typedef enum fg_status {
    FG_OK = 0,
    FG_ERROR_ARGUMENT = 1,    /* a bad argument, option or binding */
    FG_ERROR_GRAPH = 2,       /* the graph is not valid */
    FG_ERROR_DATA = 3,        /* a tensor file or saved plan is damaged, or data is missing */
    FG_ERROR_IO = 4,          /* a file could not be read or written */
    FG_ERROR_MEMORY = 5,      /* host or device memory ran out */
    FG_ERROR_NO_PLAN = 6,     /* no plan exists under the options given */
    FG_ERROR_UNAVAILABLE = 7, /* a device, runtime or compiler is not on this machine */
    FG_ERROR_DEVICE = 8,      /* a driver call failed */
    FG_ERROR_COMPILE = 9,     /* a kernel did not compile */
    FG_ERROR_VERIFY = 10,     /* a result differs from the reference */
    FG_ERROR_CANCELLED = 11,  /* the caller's progress callback gave false */
    FG_ERROR_INDEX = 12       /* a run met an index that is out of range */
} fg_status;

/* The message of this thread's latest failure, valid until its next call into the library. */
FG_API const char *fg_last_error(void);
FG_API const char *fg_version(void);

/* ---- Context: what the host program lends to the library ---- */

typedef enum fg_log_level { FG_LOG_WARNING = 1, FG_LOG_INFO = 2, FG_LOG_DEBUG = 3 } fg_log_level;

typedef enum fg_cpu_feature {
    FG_CPU_AVX2 = 1,   /* with FMA and F16C */
    FG_CPU_AVX512 = 2, /* F, BW, DQ and VL */
    FG_CPU_VNNI = 4,
    FG_CPU_BF16 = 8,
    FG_CPU_AMX = 16, /* for bf16 and int8 */
    FG_CPU_NEON = 32,
    FG_CPU_DOTPROD = 64,
    FG_CPU_I8MM = 128
} fg_cpu_feature;

typedef void fg_job(void *argument, size_t index);

/* Callbacks may be called from several threads at once. */
typedef struct fg_context_options {
    size_t size;
    void *user; /* passed to every callback */
    /* Host memory for the library's own objects; give both or neither. `alignment` is a power of
     * two that divides `bytes`. */
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *memory);
    /* Calls job(argument, i) for each i below count, in any order on any threads, and returns when
     * all have. count is at most `threads`. Default: a pool that the context owns. */
    void (*parallel_for)(void *user, size_t count, fg_job *job, void *argument);
    void (*log)(void *user, fg_log_level level, const char *message);
    int threads;                  /* 0: one for each processor that this process may use */
    unsigned masked_cpu_features; /* fg_cpu_feature bits that kernels must not use */
    const char *cache_path;       /* SQLite database; NULL: the library writes nothing */
    uint64_t cache_limit;         /* in bytes; 0: 256 MiB for the file, 32 MiB in memory */
} fg_context_options;
#define FG_CONTEXT_OPTIONS(...) FG_STRUCT(fg_context_options, __VA_ARGS__)

FG_API fg_status fg_context_create(const fg_context_options *options, fg_context **context);
FG_API void fg_context_destroy(fg_context **context);
/* Writes the path of the cache that the command uses, fusegraph/cache.db under $XDG_CACHE_HOME or
 * ~/.cache, and makes its folder. Gives `path`, or NULL if there is no home or too little room. */
FG_API const char *fg_default_cache_path(char *path, size_t room);

typedef struct fg_cache_entry {
    const char *kind; /* "code", "verdict", "tuning" or "use" */
    const char *target;
    const char *label;
    uint64_t bytes;
    int64_t last_used; /* seconds since 1970 */
} fg_cache_entry;

FG_API fg_status fg_cache_list(fg_context *context,
                               void (*visit)(void *user, const fg_cache_entry *entry), void *user);
/* Drops the least recently used entries, tuning results last, until within `keep_bytes`. */
FG_API fg_status fg_cache_prune(fg_context *context, uint64_t keep_bytes);

/* ---- Tensors ---- */

#define FG_MAX_RANK 8

typedef enum fg_dtype {
    FG_F32 = 0,
    FG_F16 = 1,
    FG_BF16 = 2,
    FG_I8 = 3,
    FG_U8 = 4,
    FG_I32 = 5,
    FG_I64 = 6,
    FG_BOOL = 7 /* one byte, 0 or 1 */
} fg_dtype;

typedef enum fg_layout {
    FG_LAYOUT_DEFAULT = 0, /* channels first; for a graph output, its first input's layout */
    FG_CHANNELS_FIRST = 1,
    FG_CHANNELS_LAST = 2,
    FG_STRIDED = 3
} fg_layout;

/* `shape` is logical (N, C, spatial sizes) whatever the order in memory. In a tensor that the
 * library returns, `strides` is always filled in. */
typedef struct fg_tensor {
    size_t size;
    const char *name;
    fg_dtype dtype;
    int rank;
    int64_t shape[FG_MAX_RANK];
    fg_layout layout;
    int64_t strides[FG_MAX_RANK]; /* in elements, not negative; read under FG_STRIDED */
    const void *data;             /* host memory, for constants and tensor files */
} fg_tensor;
#define FG_TENSOR(...) FG_STRUCT(fg_tensor, __VA_ARGS__)

FG_API const char *fg_dtype_name(fg_dtype dtype); /* NULL past the last type */
FG_API size_t fg_dtype_size(fg_dtype dtype);
/* The bytes from the first element to the end of the last; 0 if empty or not a valid tensor. */
FG_API size_t fg_tensor_bytes(const fg_tensor *tensor);
/* Copies from->data to `memory`, which `to` describes. The shapes must be equal; the layouts may
 * differ, and so may the types if both are floats. */
FG_API fg_status fg_tensor_copy(const fg_tensor *to, void *memory, const fg_tensor *from);

/* Reads a .safetensors or .npy file, told apart by content. An .npy file's tensor is named "". */
FG_API fg_status fg_tensor_file_open(fg_context *context, const char *path, fg_tensor_file **file);
FG_API size_t fg_tensor_file_count(const fg_tensor_file *file);
FG_API const char *fg_tensor_file_name(const fg_tensor_file *file, size_t index);
/* Sets the name, type and shape of *tensor, whose `size` you have set. f64 is given as FG_F32. */
FG_API fg_status fg_tensor_file_describe(const fg_tensor_file *file, const char *name,
                                         fg_tensor *tensor);
/* Reads the tensor `name` into `memory`, which `to` describes, converting between float types. */
FG_API fg_status fg_tensor_file_read(const fg_tensor_file *file, const char *name,
                                     const fg_tensor *to, void *memory);
FG_API void fg_tensor_file_close(fg_tensor_file **file);
/* Writes the whole file or nothing: .npy (one tensor) if `path` ends so, else .safetensors. */
FG_API fg_status fg_tensor_file_write(fg_context *context, const char *path,
                                      const fg_tensor *const *tensors, size_t count);

/* ---- Graphs ---- */

/* An operator's attribute: `count` numbers (false and true are 0 and 1), or a word. Where numbers
 * are wanted, the word may list them: up to 16, exact to 64 bits, and using named sizes, as in
 * "batch, height / 2, -1". */
typedef struct fg_attribute {
    const char *name;
    const char *word;
    int count;
    double numbers[FG_MAX_RANK];
} fg_attribute;

typedef struct fg_node_options {
    size_t size;
    const char *op;
    const char *const *in;          /* ends with NULL */
    const char *const *out;         /* ends with NULL */
    const fg_attribute *attributes; /* NULL, or ends with a NULL name */
    const char *name;               /* default: the first output's */
    bool no_fuse;                   /* keep the node in a step of its own */
    char unused[7];
} fg_node_options;
#define FG_NODE(...) FG_STRUCT(fg_node_options, __VA_ARGS__)
#define FG_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FG_ATTRIBUTES(...) ((const fg_attribute[]){__VA_ARGS__, {NULL, NULL, 0, {0}}})
#define FG_NUMBERS(name, ...)                                                                \
    {                                                                                        \
        name, NULL, (int)(sizeof((double[]){__VA_ARGS__}) / sizeof(double)), { __VA_ARGS__ } \
    }
#define FG_WORD(name, word)  \
    {                        \
        name, word, 0, { 0 } \
    }

FG_API fg_status fg_graph_create(fg_context *context, const char *name, fg_graph **graph);
FG_API void fg_graph_destroy(fg_graph **graph);
/* Names the place, such as "net.yaml" and 12, that messages give for whatever is added next. */
FG_API fg_status fg_graph_set_origin(fg_graph *graph, const char *file, int line);
/* Declares a named size with its present value. */
FG_API fg_status fg_graph_add_dim(fg_graph *graph, const char *name, int64_t value);
FG_API fg_status fg_graph_add_input(fg_graph *graph, const fg_tensor *tensor);
/* The same, with `shape` in place of the tensor's own rank and shape: a list that may use the named
 * sizes declared so far, such as "batch, 3, height, width". */
FG_API fg_status fg_graph_add_open_input(fg_graph *graph, const fg_tensor *tensor,
                                         const char *shape);
/* Copies tensor->data. Without data the graph can be planned and explained but not run. */
FG_API fg_status fg_graph_add_constant(fg_graph *graph, const fg_tensor *tensor);
/* The same without the copy. The data must be packed, channels first, aligned to its element, and
 * stay as it is until the graph and all that was made from it are destroyed. */
FG_API fg_status fg_graph_lend_constant(fg_graph *graph, const fg_tensor *tensor);
/* Nodes may be added in any order. */
FG_API fg_status fg_graph_add_node(fg_graph *graph, const fg_node_options *node);
FG_API fg_status fg_graph_add_output(fg_graph *graph, const char *name, fg_layout layout);
/* Checks the graph, infers its shapes and freezes it. Planning does so if you have not. */
FG_API fg_status fg_graph_finish(fg_graph *graph);
/* Finishes the graph and fills constants that lack data from a fixed seed. Call before planning. */
FG_API fg_status fg_graph_fill_random(fg_graph *graph);

typedef struct fg_dimension {
    const char *name;
    int64_t value;
} fg_dimension;

typedef struct fg_load_options {
    size_t size;
    const fg_dimension *dims; /* overrides named sizes; NULL, or ends with a NULL name */
    const char *weights;      /* overrides the graph's weights file */
    fg_dtype float_type;      /* for every f32 input and constant but batchnorm's parameters */
    bool allow_missing_data;  /* a constant may lack data, and the graph's own weights file too */
    char unused[3];
    /* Each of these lists is NULL, or ends with NULL. */
    const char *const *more_weights; /* further files, which override the graph's own too */
    const fg_tensor *const *lent;   /* data for constants, by name, as for fg_graph_lend_constant */
    const fg_tensor *const *inputs; /* their shapes set the named sizes that `dims` does not */
    /* If an ONNX model fails with FG_ERROR_GRAPH, this is first called for each node, input and
     * output that was refused. A node with no name has its first output's. Nothing is known of the
     * nodes that follow a refused one. */
    void (*refused)(void *user, const char *name, const char *reason);
    void *user;
} fg_load_options;
#define FG_LOAD_OPTIONS(...) FG_STRUCT(fg_load_options, __VA_ARGS__)

/* Both take a graph file or an ONNX model, told apart by content, and give a finished graph.
 * `origin` stands for the file's path, in messages and for weights. */
FG_API fg_status fg_graph_load(fg_context *context, const char *path,
                               const fg_load_options *options, fg_graph **graph);
FG_API fg_status fg_graph_parse(fg_context *context, const char *text, size_t length,
                                const char *origin, const fg_load_options *options,
                                fg_graph **graph);

/* Writes a graph file, and its weights beside it as a .safetensors file of the same name. Without
 * `force` it replaces only files that this call wrote and that nobody has edited since. */
FG_API fg_status fg_graph_save(const fg_graph *graph, const char *path, bool force);

/* A finished graph at other values of its named sizes, which shares the constants. `dims` ends with
 * a NULL name, and a size that it leaves out keeps its value. */
FG_API fg_status fg_graph_resize(fg_graph *graph, const fg_dimension *dims, fg_graph **resized);
/* Finds the named sizes from the shapes of some inputs, in a list that ends with NULL. `dims`
 * receives every named size and then a NULL name, and needs room for them. */
FG_API fg_status fg_graph_match_dims(const fg_graph *graph, const fg_tensor *const *inputs,
                                     fg_dimension *dims);

typedef struct fg_node_info {
    const char *name;
    const char *op;
    const char *const *in;  /* ends with NULL */
    const char *const *out; /* ends with NULL */
} fg_node_info;

/* Queries on a finished graph. Each gives NULL past the last index. Nodes follow their operands. */
FG_API const char *fg_graph_name(const fg_graph *graph);
FG_API const fg_dimension *fg_graph_dim(const fg_graph *graph, size_t index);
FG_API const char *fg_graph_file(const fg_graph *graph, size_t index); /* that it was read from */
FG_API const fg_tensor *fg_graph_constant(const fg_graph *graph, size_t index);
FG_API const fg_tensor *fg_graph_input(const fg_graph *graph, size_t index);
/* The list that an input's shape follows; NULL too if its shape is fixed. */
FG_API const char *fg_graph_input_shape(const fg_graph *graph, size_t index);
FG_API const fg_tensor *fg_graph_output(const fg_graph *graph, size_t index);
FG_API const fg_node_info *fg_graph_node(const fg_graph *graph, size_t index);
FG_API const fg_tensor *fg_graph_tensor(const fg_graph *graph, const char *name);
/* Fills fg_tensor_bytes() of host memory with seeded data that suits the input's use. */
FG_API fg_status fg_graph_random_input(const fg_graph *graph, const char *name, void *memory);

/* ---- Devices ---- */

typedef struct fg_device_info {
    const char *name;    /* "cpu", "hip:0", "cuda:1"; for a missing back end, "hip" or "cuda" */
    const char *target;  /* "gfx90a:sramecc+:xnack-", "sm_90", "cpu" */
    const char *product; /* the maker's name for it */
    const char *missing; /* NULL, or why this back end cannot be used */
    double peak_bytes_per_second; /* nominal; 0 where unknown */
} fg_device_info;

FG_API fg_status fg_device_list(fg_context *context,
                                void (*visit)(void *user, const fg_device_info *info), void *user);
/* `name` is "cpu", "hip[:N]" or "cuda[:N]"; NULL means the first GPU that has a compiler, a card
 * before an integrated one, else the CPU. The device belongs to the context. */
FG_API fg_status fg_device_get(fg_context *context, const char *name, fg_device **device);
FG_API const fg_device_info *fg_device_describe(const fg_device *device);
/* What the cost models take the device to be, as "units=132 bytes_rate=3352320 ...". */
FG_API const char *fg_device_figures(const fg_device *device);
/* The solvers for devices of its kind, CPU or GPU; NULL past the last. */
FG_API const char *fg_device_solver(const fg_device *device, size_t index);
/* For programs that have no GPU runtime of their own. Copies return when they are complete. */
FG_API fg_status fg_device_allocate(fg_device *device, size_t bytes, void **memory);
FG_API void fg_device_release(fg_device *device, void *memory);
FG_API fg_status fg_device_upload(fg_device *device, void *memory, const void *host, size_t bytes);
FG_API fg_status fg_device_download(fg_device *device, void *host, const void *memory,
                                    size_t bytes);
FG_API fg_status fg_device_wait(fg_device *device, void *stream);

/* ---- Plans ---- */

typedef enum fg_math { FG_MATH_DEFAULT = 0, FG_MATH_EXACT = 1, FG_MATH_FAST = 2 } fg_math;

typedef enum fg_verification {
    FG_VERIFY_SAMPLED = 0, /* corners, borders, tile edges and a seeded sample of each step */
    FG_VERIFY_FULL = 1,
    FG_VERIFY_OFF = 2
} fg_verification;

typedef enum fg_fusion {
    FG_FUSION_AUTO = 0,
    FG_FUSION_OFF = 1,
    FG_FUSION_REQUIRED = 2 /* fail unless one step covers the graph */
} fg_fusion;

typedef struct fg_plan_options {
    size_t size;
    const char *device; /* as for fg_device_get */
    const char *target; /* instead of a device: the plan can be explained and saved, not run */
    fg_math math;
    fg_verification verification;
    fg_fusion fusion;
    const char *solver;          /* a solver or algorithm, used wherever it fits */
    const char *const *disabled; /* solvers, algorithms or "assembly"; NULL, or ends with NULL */
    bool limit_workspace;
    uint64_t workspace_limit; /* in bytes; read under limit_workspace */
    bool compile;             /* with `target`: build code objects too, which needs its compiler */
    bool wide_offsets;        /* use 64-bit offsets even where 32 bits would do */
    char unused[6];
    /* Inner tensors that become outputs of the plan's graph too; NULL, or ends with NULL. */
    const char *const *extra_outputs;
    /* Called on the calling thread as planning goes on. `stage` is "compiling", "verifying" or
     * "packing". Return false to stop with FG_ERROR_CANCELLED. */
    bool (*progress)(void *user, const char *stage, size_t done, size_t total);
    void *user;
} fg_plan_options;
#define FG_PLAN_OPTIONS(...) FG_STRUCT(fg_plan_options, __VA_ARGS__)

typedef struct fg_rejection {
    const char *solver;
    const char *reason;
} fg_rejection;

typedef struct fg_step_info {
    const char *const *nodes;
    size_t node_count;
    const char *algorithm;
    const char *solver;
    const char *program; /* the source file of the main launch */
    const char *kernel;  /* its entry point */
    const char *reason;  /* why this solver, and whether the step is a fallback */
    size_t launches;
    bool verified;
    const fg_rejection *rejected;
    size_t rejected_count;
    double operations; /* a multiply-add counts as two */
    double bytes;      /* every operand and result, once each */
    double estimated_us;
    const char *config; /* the solver's configuration, as a list of numbers */
    double limit_us;    /* the least time that the device's nominal rates allow; 0 if unknown */
} fg_step_info;

typedef struct fg_kernel_info {
    const char *program;
    const char *kernel;
    const char *source; /* complete, but for the library's own headers */
    const void *code;   /* .hsaco or .cubin; NULL if not compiled */
    size_t code_bytes;
    bool compiled_here; /* false if it came from a cache or a saved plan */
} fg_kernel_info;

FG_API fg_status fg_plan_create(fg_graph *graph, const fg_plan_options *options, fg_plan **plan);
FG_API void fg_plan_destroy(fg_plan **plan);
FG_API const fg_graph *fg_plan_graph(const fg_plan *plan);
FG_API fg_device *fg_plan_device(const fg_plan *plan); /* NULL for a named target */
FG_API const char *fg_plan_target(const fg_plan *plan);
FG_API size_t fg_plan_workspace_bytes(const fg_plan *plan);
/* The plan at other values of the graph's named sizes, given as for fg_graph_resize. It shares the
 * plan's weights and kernels, and depends on nothing but the first plan and the sizes. Ask it for
 * shapes and workspace; while you hold it, executions change to that size in no time. */
FG_API fg_status fg_plan_resize(fg_plan *plan, const fg_dimension *dims, fg_plan **resized);
/* Replaces the values of the constant tensor->name in this plan, at all its sizes, and in no other.
 * None of its executions may be running. */
FG_API fg_status fg_plan_set_constant(fg_plan *plan, const fg_tensor *tensor);
/* Each gives NULL past the last index. Kernels are the plan's distinct GPU code objects. */
FG_API const fg_step_info *fg_plan_step(const fg_plan *plan, size_t index);
FG_API const fg_kernel_info *fg_plan_kernel(const fg_plan *plan, size_t index);

typedef struct fg_trial {
    size_t done, total; /* candidates */
    const char *node;   /* the step's first node */
    const char *solver; /* "unfused" for the step's operators one by one */
    const char *config;
    double median_us;    /* 0 if it failed */
    const char *failure; /* NULL, or why it was dropped */
} fg_trial;

typedef struct fg_tune_options {
    size_t size;
    double budget_seconds; /* 0: no limit */
    /* Called after each candidate. Return false to stop; winners so far are kept. */
    bool (*progress)(void *user, const fg_trial *trial);
    void *user;
} fg_tune_options;
#define FG_TUNE_OPTIONS(...) FG_STRUCT(fg_tune_options, __VA_ARGS__)

/* Times each step's candidates and stores the verified winners in the context and its database,
 * where later plans find them. */
FG_API fg_status fg_graph_tune(fg_graph *graph, const fg_plan_options *options,
                               const fg_tune_options *tuning);

/* Writes the graph, its constants, the decisions and the code objects. With `memory` NULL,
 * fg_plan_serialize only sets *bytes; otherwise *bytes is the room on entry. */
FG_API fg_status fg_plan_save(const fg_plan *plan, const char *path);
FG_API fg_status fg_plan_serialize(const fg_plan *plan, void *memory, size_t *bytes);
/* `options` gives `device` or `target`, `verification` and `compile`; the plan gives the rest. */
FG_API fg_status fg_plan_load(fg_context *context, const char *path, const fg_plan_options *options,
                              fg_plan **plan);
FG_API fg_status fg_plan_deserialize(fg_context *context, const void *memory, size_t bytes,
                                     const fg_plan_options *options, fg_plan **plan);
/* Whether the file starts as a saved plan does. */
FG_API bool fg_is_plan_file(const char *path);

/* ---- Execution ---- */

FG_API fg_status fg_execution_create(fg_plan *plan, fg_execution **execution);
FG_API void fg_execution_destroy(fg_execution **execution);
/* Binds a graph input or output to memory on the plan's device, aligned to 16 bytes on a GPU and
 * to the element on the CPU. An output may overlap nothing else. */
FG_API fg_status fg_execution_bind(fg_execution *execution, const char *name, const void *memory);
/* The same, and refuses a buffer that is too short, now or at a later size. */
FG_API fg_status fg_execution_bind_sized(fg_execution *execution, const char *name,
                                         const void *memory, size_t bytes);
/* Has the execution run at other sizes, as for fg_plan_resize. After a failure it keeps its size.
 */
FG_API fg_status fg_execution_resize(fg_execution *execution, const fg_dimension *dims);
/* The plan at the execution's present size, valid until that changes. */
FG_API const fg_plan *fg_execution_plan(const fg_execution *execution);
/* Optional; aligned to 256 bytes. Without it the first run allocates the workspace. */
FG_API fg_status fg_execution_bind_workspace(fg_execution *execution, void *memory, size_t bytes);
/* On a GPU, queues the plan on `stream` (hipStream_t or CUstream; NULL is the default stream),
 * which may be capturing. On the CPU, returns when done. With unchanged bindings it allocates and
 * compiles nothing. */
FG_API fg_status fg_execution_run(fg_execution *execution, void *stream);
/* Waits for `stream`, and gives FG_ERROR_INDEX if a run since the last call met an index that was
 * out of range. Such an index reads nothing, and gives zero. */
FG_API fg_status fg_execution_check(fg_execution *execution, void *stream);

#define FG_ALL_STEPS SIZE_MAX
/* The median time of one warm run of a step, or of FG_ALL_STEPS, over about `seconds`. */
FG_API fg_status fg_execution_time(fg_execution *execution, size_t step, double seconds,
                                   double *median_us);

typedef struct fg_comparison {
    size_t step;
    const char *name; /* the value compared */
    uint64_t elements, wrong;
    double relative_l2;
    double worst; /* the largest error as a share of its element's bound; above 1 is wrong */
} fg_comparison;

/* Runs the plan on the bound data one step at a time, and compares every element of every result
 * with the float64 reference for that step's nodes. `visit` may be NULL. */
FG_API fg_status fg_execution_verify(fg_execution *execution,
                                     void (*visit)(void *user, const fg_comparison *comparison),
                                     void *user);
/* The same for a sample of each result, borders and tile edges among it: as many elements as have
 * about `terms` terms in their sums. A step with fewer than that is compared whole. */
FG_API fg_status fg_execution_verify_sample(fg_execution *execution, uint64_t terms,
                                            void (*visit)(void *user,
                                                          const fg_comparison *comparison),
                                            void *user);

#ifdef __cplusplus
}
#endif

#endif
