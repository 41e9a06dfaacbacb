/* What a simulated kernel, or the model of an instruction, may ask of the simulator. C and C++. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fg_simulator_index {
    unsigned x, y, z;
} fg_simulator_index;

/* The thread that is running. */
extern struct fg_simulator_place {
    fg_simulator_index thread, group, group_size, grid_size;
    int lane;
} fg_simulator_self;

/* Its work-group's dynamic local memory, aligned to 1024 bytes. */
extern unsigned char (*fg_simulator_dynamic)[];

/* An instruction of the whole wave. When every lane that has not returned has called this with the
 * same `apply`, that runs once. lanes[i] is lane i's `operands`, or null if it has returned. */
typedef void fg_simulator_instruction(void *const *lanes, int count);
void fg_simulator_wave(fg_simulator_instruction *apply, void *operands);

unsigned fg_simulator_shuffle(unsigned word, int lane);
unsigned long long fg_simulator_ballot(int predicate);

/* Barrier `id`, below 16, opens when `threads` have arrived; 0 means all that have not returned. */
void fg_simulator_barrier(int id, int threads);
void fg_simulator_arrive(int id, int threads); /* counts there, and does not wait */
void fg_simulator_cluster_barrier(void);

/* Lets other threads and work-groups run. Every spin-wait must reach it. */
void fg_simulator_yield(void);

/* Where work-group `rank` of this cluster has the local memory that this one has at `local`. The
 * address holds until this thread next waits or yields. */
void *fg_simulator_peer(int rank, const void *local);

/* A model's own state for this thread: zero at first, and the same block at each call. */
void *fg_simulator_thread_state(unsigned long bytes);

/* Prints the message and fails the launch. */
__attribute__((noreturn, format(printf, 1, 2))) void fg_simulator_fault(const char *format, ...);

typedef enum fg_simulator_element {
    FG_SIMULATOR_F32,
    FG_SIMULATOR_F16,
    FG_SIMULATOR_BF16,
    FG_SIMULATOR_I8,
    FG_SIMULATOR_U8
} fg_simulator_element;

/* One lane's part in an MFMA or WMMA instruction of size x size x depth. */
typedef struct fg_simulator_product {
    int generation, size, depth;
    fg_simulator_element a_type, b_type;
    const void *a, *b;
    void *sums; /* read and written */
} fg_simulator_product;
void fg_simulator_amd_product(void *const *lanes, int count);

/* One wave's part in mma.sync or wgmma: 16 rows by `count` columns, each 32 bytes along k, into
 * sums[lane]. As on the card, f32 is read as TF32 and float sums are rounded toward zero. */
void fg_simulator_nvidia_product(fg_simulator_element type, const void *rows, const void *columns,
                                 int count, void *const *sums, int adds);
float fg_simulator_toward_zero(double value);

/* What the simulated driver writes into a tensor map's 128 bytes. Axes are innermost first. */
typedef struct fg_simulator_map {
    const unsigned char *address;
    unsigned long long strides[5]; /* in bytes; strides[0] is the element's size */
    unsigned sizes[5];
    unsigned short box[5]; /* im2col: channels for each pixel, then pixels for each column */
    short lower_corner[3], upper_corner[3];
    unsigned char element_strides[5];
    unsigned char rank, swizzle_bytes, im2col;
} fg_simulator_map;

/* What a built module exports for each kernel, as fg_kernel_<name>. */
typedef struct fg_simulator_kernel {
    void (*run)(const void *parameters);
    unsigned long parameter_bytes;
    unsigned most_threads;
    char *static_begin, *static_end; /* the module's static local memory */
} fg_simulator_kernel;

#ifdef __cplusplus
}
#endif
