#include "kernels/cpu/basic/arithmetic.h"

#include "kernels/cpu/elements.h"
#include "kernels/cpu/functions.h"

typedef uint64_t long_bits __attribute__((vector_size(sizeof(fg_floats))));

enum { VECTOR_BYTES = sizeof(fg_floats) };

FG_INLINE fg_floats vector_at(fg_chunk chunk, int64_t byte)
{
    return fg_load((const float *)(chunk.data + (byte & chunk.mask)));
}

FG_INLINE fg_floats each_lane(float (*function)(float, float), fg_floats a, fg_floats b)
{
    for (int lane = 0; lane < FG_LANES; lane++)
        a[lane] = function(a[lane], b[lane]);
    return a;
}

FG_INLINE fg_floats one_where(fg_ints mask) { return (fg_floats)(mask & (fg_ints)fg_splat(1)); }

/* Sets each vector of the result to `value`, an expression in the operands' vectors A, B and C. */
#define SET_VECTORS(value)                                     \
    for (int64_t byte = 0; byte < bytes; byte += VECTOR_BYTES) \
    fg_store((float *)(result + byte), (fg_floats)(value))
#define EACH_VECTOR(value) \
    SET_VECTORS(value);    \
    break
#define A vector_at(a, byte)
#define B vector_at(b, byte)
#define C vector_at(c, byte)

#define EACH_LINE(value)                                                                         \
    for (; lines > 0;                                                                            \
         lines--, result += to.pitch, a.data += a.pitch, b.data += b.pitch, c.data += c.pitch) { \
        SET_VECTORS(value);                                                                      \
    }                                                                                            \
    break

FG_INLINE fg_floats vector_after(fg_chunk chunk, int vectors)
{
    return fg_load((const float *)(chunk.data + vectors * (VECTOR_BYTES & chunk.mask)));
}

/* A sum, difference or product stands for its exponential. */
FG_INLINE void compute_together(fg_opcode opcode, fg_chunk a, fg_chunk b, char *result, int count)
{
    fg_floats values[FG_TOGETHER];
    FG_EACH (i, count) {
        fg_floats x = vector_after(a, i), y = vector_after(b, i);
        values[i] = opcode == FG_ADD        ? x + y
                    : opcode == FG_SUB      ? x - y
                    : opcode == FG_MUL      ? x * y
                    : opcode == FG_LOGISTIC ? y
                                            : x;
    }
    if (opcode == FG_NORMAL)
        fg_normal_each(values, count);
    else if (opcode == FG_LOGISTIC)
        fg_one_plus_exp_each(values, count);
    else if (opcode == FG_SQRT)
        fg_root_each(values, count);
    else
        fg_exp_each(values, count);
    FG_EACH (i, count)
        if (opcode == FG_LOGISTIC)
            values[i] = vector_after(a, i) / values[i];
    FG_EACH (i, count)
        fg_store((float *)result + i * FG_LANES, values[i]);
}

/* For a long function, which takes several vectors at a time while there are so many. Memory would
 * be idle meanwhile, so it fetches from `ahead`. */
FG_INLINE void compute_slowly(fg_opcode opcode, fg_chunk a, fg_chunk b, fg_chunk to, int64_t bytes,
                              int64_t lines, const char *ahead)
{
    enum { STEP = FG_TOGETHER * VECTOR_BYTES };
    for (; lines > 0; lines--, to.data += to.pitch, a.data += a.pitch, b.data += b.pitch) {
        fg_chunk x = a, y = b;
        char *result = (char *)to.data, *end = result + bytes;
        for (; end - result >= STEP; result += STEP, ahead += STEP) {
            FG_EACH (line, STEP / 64)
                fg_prefetch(ahead, 64 * line);
            compute_together(opcode, x, y, result, FG_TOGETHER);
            x.data = fg_opaque(x.data + (STEP & x.mask));
            y.data = fg_opaque(y.data + (STEP & y.mask));
        }
        for (; result < end; result += VECTOR_BYTES) {
            compute_together(opcode, x, y, result, 1);
            x.data += VECTOR_BYTES & x.mask;
            y.data += VECTOR_BYTES & y.mask;
        }
    }
}

FG_INLINE void compute_floats(fg_opcode opcode, fg_chunk a, fg_chunk b, fg_chunk c, fg_chunk to,
                              int64_t bytes, int64_t lines, const char *ahead)
{
    char *result = (char *)to.data;
    switch (opcode) {
    case FG_ADD:
        EACH_LINE(A + B);
    case FG_SUB:
        EACH_LINE(A - B);
    case FG_MUL:
        EACH_LINE(A * B);
    case FG_MAX:
        EACH_LINE(fg_maximum(A, B));
    case FG_MIN:
        EACH_LINE(fg_minimum(A, B));
    case FG_NEG:
        EACH_LINE(-A);
    case FG_ABS:
        EACH_LINE(fg_abs(A));
    case FG_SELECT:
        EACH_LINE(fg_select(A > 0, B, C));
    case FG_FMA:
        EACH_LINE(fg_fma(A, B, C));
    case FG_DIV:
        EACH_LINE(A / B);
    case FG_SQRT:
        compute_slowly(FG_SQRT, a, b, to, bytes, lines, ahead);
        break;
    case FG_EXP:
        compute_slowly(FG_EXP, a, b, to, bytes, lines, ahead);
        break;
    case FG_LOGISTIC:
        compute_slowly(FG_LOGISTIC, a, b, to, bytes, lines, ahead);
        break;
    case FG_NORMAL:
        compute_slowly(FG_NORMAL, a, b, to, bytes, lines, ahead);
        break;
    case FG_EXPM1:
        EACH_LINE(fg_expm1(A));
    case FG_LOG:
        EACH_LINE(fg_logarithm(A));
    case FG_LOG1P:
        EACH_LINE(fg_log1p(A));
    case FG_TANH:
        EACH_LINE(fg_tanh(A));
    case FG_ERF:
        EACH_LINE(fg_erf(A));
    case FG_SHRINK:
        EACH_LINE(fg_shrink(A, B));
    case FG_LESS:
        EACH_LINE(one_where(A < B));
    case FG_EQUAL:
        EACH_LINE(one_where(A == B));
    case FG_ROUND:
        EACH_LINE(fg_round(A));
    case FG_FLOOR:
        EACH_LINE(fg_floor(A));
    case FG_SIN:
    case FG_COS:
        EACH_LINE(fg_sine(A, opcode == FG_COS));
    default:
        EACH_LINE(each_lane(opcode == FG_POW ? powf : fmodf, A, B));
    }
}

/* Integer lanes are 64 bits wide under `wide`, and otherwise 32. */
#define WRAPPING(a, sign, b)                              \
    (wide ? (fg_floats)((long_bits)(a)sign(long_bits)(b)) \
          : (fg_floats)((fg_bits)(a)sign(fg_bits)(b)))

FG_INLINE fg_ints exceeds(bool wide, fg_floats a, fg_floats b)
{
    return wide ? (fg_ints)((fg_longs)a > (fg_longs)b) : (fg_ints)a > (fg_ints)b;
}

FG_INLINE fg_floats integer_where(bool wide, fg_ints mask)
{
    return wide ? (fg_floats)((fg_longs)mask & 1) : (fg_floats)(mask & 1);
}

static int64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t left = exponent < 0 ? exponent & 1 : exponent; left; left /= 2, square *= square)
        result *= left & 1 ? square : 1;
    return (int64_t)result;
}

/* No vector instruction does these. */
static fg_floats divide_lanes(bool wide, fg_opcode opcode, fg_floats a, fg_floats b)
{
    fg_longs longs = {0};
    fg_ints ints = {0};
    for (int lane = 0; lane < (wide ? FG_LANES / 2 : FG_LANES); lane++) {
        int64_t x = wide ? ((fg_longs)a)[lane] : ((fg_ints)a)[lane];
        int64_t y = wide ? ((fg_longs)b)[lane] : ((fg_ints)b)[lane];
        int64_t quotient = !y ? 0 : y == -1 ? (int64_t)(0 - (uint64_t)x) : x / y;
        int64_t result = opcode == FG_POW   ? integer_power(x, y)
                         : opcode == FG_DIV ? quotient
                         : !y || y == -1    ? 0
                                            : x % y;
        if (wide)
            longs[lane] = result;
        else
            ints[lane] = (int32_t)result;
    }
    return wide ? (fg_floats)longs : (fg_floats)ints;
}

FG_INLINE void compute_integers(bool wide, fg_opcode opcode, fg_chunk a, fg_chunk b, fg_chunk c,
                                char *result, int64_t bytes)
{
    const fg_floats zero = {0};
    switch (opcode) {
    case FG_ADD:
        EACH_VECTOR(WRAPPING(A, +, B));
    case FG_SUB:
        EACH_VECTOR(WRAPPING(A, -, B));
    case FG_MUL:
        EACH_VECTOR(WRAPPING(A, *, B));
    case FG_MAX:
        EACH_VECTOR(fg_select(exceeds(wide, A, B), A, B));
    case FG_MIN:
        EACH_VECTOR(fg_select(exceeds(wide, A, B), B, A));
    case FG_NEG:
        EACH_VECTOR(WRAPPING(zero, -, A));
    case FG_ABS:
        EACH_VECTOR(fg_select(exceeds(wide, A, zero), A, WRAPPING(zero, -, A)));
    case FG_SELECT:
        EACH_VECTOR(fg_select(exceeds(wide, A, zero), B, C));
    case FG_LESS:
        EACH_VECTOR(integer_where(wide, exceeds(wide, B, A)));
    case FG_EQUAL:
        EACH_VECTOR(integer_where(wide, ~(exceeds(wide, A, B) | exceeds(wide, B, A))));
    default:
        EACH_VECTOR(divide_lanes(wide, opcode, A, B));
    }
}

static void wrap_to_bytes(fg_dtype dtype, float *lanes, int64_t count)
{
    int32_t bias = dtype == FG_I8 ? 128 : 0;
    for (int64_t i = 0; i < count; i += FG_LANES)
        fg_store(lanes + i, (fg_floats)((((fg_ints)fg_load(lanes + i) & 255) ^ bias) - bias));
}

FG_INLINE int32_t lowest(fg_dtype dtype)
{
    return dtype == FG_I8 ? INT8_MIN : dtype == FG_U8 ? 0 : INT32_MIN;
}

FG_INLINE int32_t highest(fg_dtype dtype)
{
    return dtype == FG_I8 ? INT8_MAX : dtype == FG_U8 ? UINT8_MAX : INT32_MAX;
}

FG_INLINE fg_ints round_to_integer(fg_dtype to, fg_floats value)
{
    /* INT32_MAX is no f32, so the clamp stops at the one below it and the rest is set after. */
    float top = to == FG_I32 ? 0x1.fffffep30f : (float)highest(to);
    fg_floats clamped = fg_clamp(value, fg_splat((float)lowest(to)), fg_splat(top));
    clamped = (fg_floats)((fg_ints)clamped & ~fg_is_nan(value));
    fg_ints whole = __builtin_convertvector(fg_round(clamped), fg_ints);
    return whole | ((value > top) & highest(to));
}

FG_INLINE fg_ints saturate(fg_dtype to, fg_ints value)
{
    value = fg_select_int(value < lowest(to), fg_splat_int(lowest(to)), value);
    return fg_select_int(value > highest(to), fg_splat_int(highest(to)), value);
}

/* Rounds to odd, so that rounding again to 16 bits equals rounding once. */
static float odd_float(int64_t value)
{
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    uint64_t lost = (UINT64_C(1) << fg_max(0, 40 - __builtin_clzll(size | 1))) - 1;
    float odd = (float)((size | ((size & lost) + lost)) & ~lost);
    return value < 0 ? -odd : odd;
}

/* The same for i32: from 2^24 up, the low byte only decides whether the value is exact. */
FG_INLINE fg_floats odd_floats(fg_ints value)
{
    fg_ints large = (value >= 1 << 24) | (value <= -(1 << 24));
    fg_ints odd = (value | ((value & 255) + 255)) & ~255;
    return __builtin_convertvector(fg_select_int(large, odd, value), fg_floats);
}

static int64_t round_to_long(float value)
{
    return isnan(value)       ? 0
           : value >= 0x1p63f ? INT64_MAX
           : value < -0x1p63f ? INT64_MIN
                              : llrintf(value);
}

static void cast_to_longs(fg_dtype from, fg_chunk a, int64_t *result, int64_t count)
{
    for (int64_t i = 0; i < count; i += FG_LANES) {
        fg_floats value = vector_at(a, i * 4);
        for (int lane = 0; lane < FG_LANES; lane++)
            result[i + lane] =
                fg_is_float(from) ? round_to_long(value[lane]) : ((fg_ints)value)[lane];
    }
}

FG_INLINE fg_floats round_to_float(fg_dtype to, fg_floats value)
{
    return to == FG_F16    ? fg_from_f16(fg_to_f16(value))
           : to == FG_BF16 ? fg_from_bf16(fg_to_bf16(value))
                           : value;
}

static void cast_from_longs(fg_dtype to, fg_chunk a, float *result, int64_t count)
{
    for (int64_t i = 0; i < count; i += FG_LANES) {
        fg_floats floats = {0};
        fg_ints ints = {0};
        for (int lane = 0; lane < FG_LANES; lane++) {
            int64_t value;
            memcpy(&value, a.data + ((i + lane) * 8 & a.mask), sizeof value);
            if (fg_is_float(to))
                floats[lane] = to == FG_F32 ? (float)value : odd_float(value);
            else
                ints[lane] = (int32_t)fg_min(fg_max(value, lowest(to)), highest(to));
        }
        fg_store(result + i, fg_is_float(to) ? round_to_float(to, floats) : (fg_floats)ints);
    }
}

/* Between types whose lanes have one width. */
static void cast_lanes(fg_dtype from, fg_dtype to, fg_chunk a, char *result, int64_t bytes)
{
    switch (to) {
    case FG_I64:
        EACH_VECTOR(A);
    case FG_F32:
        EACH_VECTOR(fg_is_float(from) ? A : __builtin_convertvector((fg_ints)A, fg_floats));
    case FG_F16:
    case FG_BF16:
        EACH_VECTOR(round_to_float(to, fg_is_float(from) ? A : odd_floats((fg_ints)A)));
    default:
        EACH_VECTOR(fg_is_float(from) ? round_to_integer(to, A) : saturate(to, (fg_ints)A));
    }
}

/* Member by member, as it was written. A wider load would wait for every earlier store. */
FG_INLINE fg_chunk read_back(const volatile fg_chunk *chunk)
{
    return (fg_chunk){chunk->data, chunk->mask, chunk->pitch};
}

FG_INTERLEAVED void FG_NAME(fg_compute)(const fg_cpu_program *program, const fg_cpu_step *step,
                                        const fg_chunk *values, int64_t count, int64_t lines,
                                        const void *ahead)
{
    fg_chunk to = read_back(values + (step - program->steps));
    void *result = (char *)to.data;
    fg_chunk a = read_back(values + step->operands[0]);
    fg_chunk b = read_back(values + step->operands[1]);
    fg_chunk c = read_back(values + step->operands[2]);
    fg_dtype type = step->type;
    ahead = ahead ? ahead : to.data;
    if (step->opcode == FG_CAST) {
        fg_dtype from = program->steps[step->operands[0]].type;
        if ((from == FG_I64) == (type == FG_I64))
            cast_lanes(from, type, a, result, count * (type == FG_I64 ? 8 : 4));
        else if (type == FG_I64)
            cast_to_longs(from, a, result, count);
        else
            cast_from_longs(type, a, result, count);
    } else if (step->raises && step->opcode == FG_ADD) {
        compute_slowly(FG_ADD, a, b, to, count * 4, lines, ahead);
    } else if (step->raises && step->opcode == FG_SUB) {
        compute_slowly(FG_SUB, a, b, to, count * 4, lines, ahead);
    } else if (step->raises) {
        compute_slowly(FG_MUL, a, b, to, count * 4, lines, ahead);
    } else if (fg_is_float(type)) {
        compute_floats(step->opcode, a, b, c, to, count * 4, lines, ahead);
    } else if (type == FG_I64) {
        compute_integers(true, step->opcode, a, b, c, result, count * 8);
    } else {
        compute_integers(false, step->opcode, a, b, c, result, count * 4);
        if (type != FG_I32)
            wrap_to_bytes(type, result, count);
    }
}
