/* Quantising, and products of quantised tensors. These stay 8-bit products with exact sums: what
 * the zero points contribute is subtracted afterwards. */
#include "engine/formats/onnx/operators/quantized.h"

#include "engine/formats/onnx/operators/windows.h"

static fg_onnx_value *widen(fg_onnx_call *call, fg_onnx_value *x)
{
    return fg_onnx_cast(call, x, FG_ONNX_INT32);
}

static bool is_single(fg_onnx_call *call, const fg_onnx_value *x)
{
    return fg_symbol_is(fg_onnx_volume(call, x, 0, x->rank), 1);
}

static fg_onnx_value *as_scalar_if_single(fg_onnx_call *call, fg_onnx_value *x)
{
    return x && is_single(call, x) ? fg_onnx_along(call, x, 0, 0) : x;
}

/* A constant of 4 or 16 bits is held in a wider type. */
static fg_onnx_value *as_held(fg_onnx_call *call, fg_onnx_value *x)
{
    return x ? fg_onnx_cast(call, x, fg_onnx_type_of(fg_onnx_dtype(x))) : NULL;
}

fg_onnx_coded fg_onnx_coded_input(fg_onnx_call *call, int i)
{
    call->reader->keeps_f32 = true;
    return (fg_onnx_coded){fg_onnx_input(call, i), fg_onnx_input(call, i + 1),
                           fg_onnx_optional(call, i + 2)};
}

fg_onnx_value *fg_onnx_dequantize(fg_onnx_call *call, fg_onnx_coded x, int axis)
{
    fg_onnx_value *scale = as_scalar_if_single(call, x.scale), *codes = as_held(call, x.codes);
    return EMIT(call, "dequantize",
                (codes, scale, as_scalar_if_single(call, as_held(call, x.zero))),
                ONLY_IF(scale->rank, NUMBER("axis", axis)));
}

static fg_onnx_value *quantize_along(fg_onnx_call *call, fg_onnx_value *x, fg_onnx_value *scale,
                                     fg_onnx_value *zero, int64_t type, int axis)
{
    type = zero ? zero->type : type;
    if (type != FG_ONNX_INT8 && type != FG_ONNX_UINT8)
        return REFUSE(call, "its result is %s, which is not supported",
                      fg_onnx_describe(type)->name);
    x = fg_onnx_is_float(x) ? x : fg_onnx_cast(call, x, FG_ONNX_FLOAT);
    scale = as_scalar_if_single(
        call, scale->type == x->type ? scale : fg_onnx_cast(call, scale, FG_ONNX_FLOAT));
    return EMIT(call, "quantize", (x, scale, as_scalar_if_single(call, zero)),
                ONLY_IF(scale->rank, NUMBER("axis", axis)),
                ONLY_IF(!zero, WORD("to", type == FG_ONNX_INT8 ? "i8" : "u8")));
}

fg_onnx_value *fg_onnx_quantize(fg_onnx_call *call, fg_onnx_value *x, int i, fg_onnx_type type)
{
    return quantize_along(call, x, fg_onnx_along(call, fg_onnx_input(call, i), 0, 0),
                          fg_onnx_optional(call, i + 1), type, 0);
}

static int read_axis(fg_onnx_call *call, const fg_onnx_value *x, const fg_onnx_value *scale)
{
    int64_t axis = fg_onnx_int(call, "axis", 1);
    return is_single(call, scale) ? 0 : fg_onnx_axis(call, axis, x->rank);
}

fg_onnx_value *fg_onnx_quantize_linear(fg_onnx_call *call)
{
    fg_onnx_coded x = fg_onnx_coded_input(call, 0);
    call->reader->keeps_f32 = false;
    int64_t type = fg_onnx_int(call, "output_dtype", 0),
            precision = fg_onnx_int(call, "precision", 0);
    fg_onnx_ignore(call, "saturate"); /* for 8-bit floats */
    if (fg_onnx_int(call, "block_size", 0) || (precision && precision != x.scale->type))
        return REFUSE(call, "block_size and precision are not supported");
    return quantize_along(call, x.codes, x.scale, x.zero, type ? type : FG_ONNX_UINT8,
                          read_axis(call, x.codes, x.scale));
}

static fg_onnx_value *dequantize_blocks(fg_onnx_call *call, fg_onnx_coded x, int axis,
                                        int64_t block)
{
    fg_onnx_value *places = fg_onnx_count_to(call, x.codes->size[axis]),
                  *codes = widen(call, x.codes);
    fg_onnx_value *blocks = APPLY(call, "int_div", places, fg_onnx_beside(call, places, block));
    if (x.zero)
        codes = APPLY(call, "sub", codes, fg_onnx_gather(call, widen(call, x.zero), blocks, axis));
    codes = fg_onnx_cast(call, codes, x.scale->type);
    return APPLY(call, "mul", codes, fg_onnx_gather(call, x.scale, blocks, axis));
}

fg_onnx_value *fg_onnx_dequantize_linear(fg_onnx_call *call)
{
    fg_onnx_coded x = fg_onnx_coded_input(call, 0);
    int64_t type = fg_onnx_int(call, "output_dtype", 0), block = fg_onnx_int(call, "block_size", 0);
    int axis = read_axis(call, x.codes, x.scale);
    if (type && type != x.scale->type)
        x.scale = fg_onnx_cast(call, x.scale, FG_ONNX_FLOAT);
    fg_onnx_value *y = block > 0 && !is_single(call, x.scale)
                           ? dequantize_blocks(call, x, axis, block)
                           : fg_onnx_dequantize(call, x, axis);
    return type ? fg_onnx_cast(call, y, type) : y;
}

/* The range takes in zero. If it holds nothing else, the scale is 1, as in ONNX Runtime. */
fg_onnx_coded fg_onnx_quantize_dynamically(fg_onnx_call *call, fg_onnx_value *x)
{
    fg_onnx_value *ends[2], *nothing = fg_onnx_beside(call, x, 0);
    for (int i = 0; i < 2; i++)
        ends[i] = x->rank
                      ? fg_onnx_reduce(call, i ? "reduce_max" : "reduce_min", x, NO_SYMBOLS, false)
                      : x;
    call->reader->keeps_f32 = true;
    fg_onnx_value *least = APPLY(call, "min", ends[0], nothing);
    fg_onnx_value *span = APPLY(call, "sub", APPLY(call, "max", ends[1], nothing), least);
    fg_onnx_value *scale = APPLY(call, "div", span, fg_onnx_beside(call, x, 255));
    scale = APPLY(call, "where", APPLY(call, "equal", span, nothing), fg_onnx_beside(call, x, 1),
                  scale);
    fg_onnx_value *zero =
        quantize_along(call, APPLY(call, "neg", least), scale, NULL, FG_ONNX_UINT8, 0);
    call->reader->keeps_f32 = false;
    return (fg_onnx_coded){quantize_along(call, x, scale, zero, FG_ONNX_UINT8, 0), scale, zero};
}

static fg_onnx_value *dynamic_quantize_linear(fg_onnx_call *call)
{
    fg_onnx_coded y = fg_onnx_quantize_dynamically(call, fg_onnx_input(call, 0));
    fg_onnx_give(call, 1, y.scale);
    fg_onnx_give(call, 2, y.zero);
    return y.codes;
}

static fg_onnx_value *read_zero(fg_onnx_call *call, fg_onnx_value *zero)
{
    return !zero || fg_onnx_is_all(call, zero, 0) ? NULL
                                                  : widen(call, as_scalar_if_single(call, zero));
}

static fg_onnx_value *less(fg_onnx_call *call, fg_onnx_value *x, fg_onnx_value *other)
{
    return other ? APPLY(call, "sub", x, other) : x;
}

/* A vector that belongs to the left operand has one number for each row. */
static fg_onnx_value *by_rows(fg_onnx_call *call, fg_onnx_value *x)
{
    return x && x->rank == 1 ? fg_onnx_along(call, x, 0, 2) : x;
}

/* (a - p)(b - q) = ab - p sum(b) - sum(a - p) q */
fg_onnx_value *fg_onnx_multiply_codes(fg_onnx_call *call, fg_onnx_coded a, fg_onnx_coded b)
{
    if (fg_dtype_size(fg_onnx_dtype(a.codes)) != 1 || fg_dtype_size(fg_onnx_dtype(b.codes)) != 1)
        return REFUSE(call, "its operands must be int8 or uint8");
    fg_onnx_value *p = by_rows(call, read_zero(call, a.zero)), *q = read_zero(call, b.zero);
    if (a.codes->rank < 2 || b.codes->rank < 2) {
        fg_onnx_value *left = less(call, widen(call, a.codes), p);
        return APPLY(call, "matmul", left, less(call, widen(call, b.codes), q));
    }
    fg_onnx_value *sums = APPLY(call, "matmul", a.codes, b.codes);
    if (p)
        sums = less(call, sums,
                    APPLY(call, "mul",
                          fg_onnx_reduce(call, "reduce_sum", widen(call, b.codes),
                                         SYMBOLS(fg_fixed(-2)), true),
                          p));
    if (!q)
        return sums;
    fg_onnx_value *rows = fg_onnx_reduce(call, "reduce_sum", less(call, widen(call, a.codes), p),
                                         SYMBOLS(fg_fixed(-1)), true);
    return less(call, sums, APPLY(call, "mul", rows, q));
}

static fg_onnx_coded integer_input(fg_onnx_call *call, int i)
{
    return (fg_onnx_coded){fg_onnx_input(call, i), NULL, fg_onnx_optional(call, 2 + i)};
}

static fg_onnx_value *matmul_integer(fg_onnx_call *call)
{
    return fg_onnx_multiply_codes(call, integer_input(call, 0), integer_input(call, 1));
}

fg_onnx_value *fg_onnx_requantize(fg_onnx_call *call, fg_onnx_value *sums, fg_onnx_value *unit,
                                  int i)
{
    fg_onnx_value *factor =
        APPLY(call, "div", unit, as_scalar_if_single(call, fg_onnx_input(call, i)));
    factor = fg_onnx_cast(call, factor, FG_ONNX_FLOAT);
    fg_onnx_value *y = APPLY(call, "mul", fg_onnx_cast(call, sums, FG_ONNX_FLOAT), factor);
    return quantize_along(call, y, fg_onnx_beside(call, y, 1), fg_onnx_optional(call, i + 1),
                          FG_ONNX_UINT8, 0);
}

static fg_onnx_value *qlinear_matmul(fg_onnx_call *call)
{
    fg_onnx_coded a = fg_onnx_coded_input(call, 0), b = fg_onnx_coded_input(call, 3);
    fg_onnx_value *unit =
        APPLY(call, "mul", by_rows(call, a.scale), as_scalar_if_single(call, b.scale));
    return fg_onnx_requantize(call, fg_onnx_multiply_codes(call, a, b), unit, 6);
}

/* Padding stands for the zero point, so that is convolved too: as an image with no padding of its
 * own. */
static fg_onnx_value *convolve_centred(fg_onnx_call *call, fg_onnx_coded x, fg_onnx_value *w,
                                       fg_onnx_value *bias)
{
    fg_onnx_value *sums = fg_onnx_convolve(call, x.codes, w, bias);
    if (!x.zero || fg_onnx_is_all(call, x.zero, 0) || FAILED(call))
        return sums;
    fg_symbols shape = fg_onnx_copy(call, x.codes->size, x.codes->rank);
    if (shape.count)
        shape.at[0] = fg_fixed(1);
    return less(call, sums,
                fg_onnx_convolve(
                    call, fg_onnx_expand(call, fg_onnx_along(call, x.zero, 0, 0), shape), w, NULL));
}

/* The library's filters are i8, so a u8 one and its zero point are both lowered by 128. */
static fg_onnx_value *convolve_codes(fg_onnx_call *call, fg_onnx_coded x, fg_onnx_coded w,
                                     fg_onnx_value *bias)
{
    if (fg_dtype_size(fg_onnx_dtype(x.codes)) != 1)
        return REFUSE(call, "its operands must be int8 or uint8");
    if (w.codes->type == FG_ONNX_UINT8) {
        fg_onnx_value *shift = fg_onnx_scalar(call, FG_ONNX_INT32, fg_fixed(-128));
        w.codes = fg_onnx_cast(call, APPLY(call, "add", widen(call, w.codes), shift), FG_ONNX_INT8);
        w.zero = w.zero ? APPLY(call, "add", widen(call, w.zero), shift) : shift;
    }
    fg_onnx_value *sums = convolve_centred(call, x, w.codes, bias), *zero = read_zero(call, w.zero);
    if (!zero || FAILED(call))
        return sums;
    fg_symbols shape = fg_onnx_copy(call, w.codes->size, w.codes->rank);
    if (shape.count && fg_onnx_int(call, "group", 1) == 1)
        shape.at[0] = fg_fixed(1);
    fg_onnx_value *ones =
        fg_onnx_expand(call, fg_onnx_scalar(call, FG_ONNX_INT8, fg_fixed(1)), shape);
    fg_onnx_value *windows = convolve_centred(call, x, ones, NULL);
    return less(call, sums, APPLY(call, "mul", windows, fg_onnx_along(call, zero, 1, sums->rank)));
}

static fg_onnx_value *conv_integer(fg_onnx_call *call)
{
    return convolve_codes(call, integer_input(call, 0), integer_input(call, 1), NULL);
}

static bool has_stored_scale(fg_onnx_coded x)
{
    return x.scale->stored && (!x.zero || x.zero->stored);
}

static fg_onnx_value *qlinear_conv(fg_onnx_call *call)
{
    fg_onnx_coded x = fg_onnx_coded_input(call, 0), w = fg_onnx_coded_input(call, 3);
    fg_onnx_value *bias = fg_onnx_optional(call, 8);
    /* The planner makes better integer sums of the floats' form, once it knows the scales. */
    if (has_stored_scale(x) && has_stored_scale(w) && fg_onnx_input(call, 6)->stored) {
        fg_onnx_value *real_x = fg_onnx_dequantize(call, x, 0);
        if (bias)
            bias = fg_onnx_dequantize(
                call,
                (fg_onnx_coded){bias,
                                APPLY(call, "mul", fg_onnx_along(call, x.scale, 0, 0), w.scale)},
                0);
        fg_onnx_value *y = fg_onnx_convolve(call, real_x, fg_onnx_dequantize(call, w, 0), bias);
        return fg_onnx_quantize(call, y, 6, FG_ONNX_UINT8);
    }
    fg_onnx_value *sums = convolve_codes(call, x, w, bias);
    fg_onnx_value *scales = fg_onnx_along(call, w.scale, 1, sums->rank);
    return fg_onnx_requantize(call, sums,
                              APPLY(call, "mul", fg_onnx_along(call, x.scale, 0, 0), scales), 6);
}

const fg_onnx_operator fg_onnx_quantized[] = {
    {"QuantizeLinear", fg_onnx_quantize_linear, NULL, 10},
    {"DequantizeLinear", fg_onnx_dequantize_linear, NULL, 10},
    {"DynamicQuantizeLinear", dynamic_quantize_linear, NULL, 11},
    {"MatMulInteger", matmul_integer, NULL, 10},
    {"QLinearMatMul", qlinear_matmul, NULL, 10},
    {"ConvInteger", conv_integer, NULL, 10},
    {"QLinearConv", qlinear_conv, NULL, 10},
    {NULL},
};
