/* Fast paths for `accumulate`, on ordinary numbers: the host rounds and normalises.
 *
 * Each sets the top bit of `doubts` where its result may be wrong, so a difference that must not
 * be negative is simply ORed in. Zeros raise no doubt. */

/* No step underflows or overflows while the scale of a product is at most this far from 0. */
enum { QUICK_SCALE = 80 };

/* A single with only `kept` bits of its fraction, the last of them sticky. */
LANE u32 cut_off(u32 x, u32 kept) {
    u32 point = fraction_bits(SINGLE), low = ones32(point) >> (kept < point ? kept : point);
    return (x | ((x & low) + low)) & ~low;
}

/* The addend, cut off at the window's edge. `gap` is its exponent less the product's scale. */
LANE u32 quick_addend(Operation op, u32 c, i32 gap, u32 *doubts) {
    bool present = (c & infinity32(SINGLE)) != 0;
    u32 kept = (u32)(gap + op.below); /* bits of the fraction */
    *doubts |= pick32(present, kept - 1, 0);
    c ^= (u32)op.negate_addend << 31;
    return pick32(present, cut_off(c, kept), 0);
}

/* The result, from a sum that has been rounded to a single. Rounding twice is harmless unless the
 * first rounding lands on a tie of the second. */
LANE u32 quick_result(Format out, u32 single, u32 *doubts) {
    if (out == SINGLE) return single;
    int dropped = fraction_bits(SINGLE) - fraction_bits(out);
    *doubts |= pick32(single << (SINGLE - dropped) == msb32(SINGLE), ~0u, 0);
    return pack32(out, real_of32(single), 0);
}

/* The addend takes the product's scale and sign, and the sum gives them back. */
LANE u32 accumulate_quickly(Operation op, Format f, Format out, Product p, u32 c, u32 *doubts) {
    bool live = least32(p.left, p.right) != 0;
    i32 scale = (i32)pick32(live, p.left + p.right - 2 * bias(f), 0), field = field32(SINGLE, c);
    i32 gap = (i32)pick32(live, field - bias(SINGLE) - scale, op.above);
    *doubts |= (u32)(top(f) - 1 - greatest32(p.left, p.right)) | (u32)(top(SINGLE) - 1 - field);
    if (f == SINGLE) *doubts |= (u32)(scale + QUICK_SCALE) | (u32)(QUICK_SCALE - scale);

    u32 offset = ((u32)(scale - p.point) << fraction_bits(SINGLE)) + sign32(SINGLE, p.sign);
    c = quick_addend(op, c, gap, doubts);
    float addend = real_of32(pick32(c != 0, c - offset, 0)), sum;
    if (f == HALF) {
        sum = out == SINGLE ? p.halves + addend : odd_sum32(p.halves, addend);
    } else {
        /* A tie matters only if the double is inexact, which takes a far greater addend. */
        double total = p.singles + addend;
        bool tie = (u32)bits_of64(total) << 3 == msb32(SINGLE);
        *doubts |= pick32(tie, fraction_bits(DOUBLE) - 1 - op.below - gap, 0);
        sum = (float)total;
    }
    u32 single = pick32(sum != 0, bits_of32(sum) + offset, 0);
    if (gap >= op.above) single = c;
    if (f == HALF && out == HALF) return pack32(out, real_of32(single), 0); /* rounded to odd */
    return quick_result(out, single, doubts);
}

/* a * b + c for singles, in floats alone and at their own scale. The product is the host's plus
 * an exact rest. Infinities end in a result that is not finite. */
typedef struct {
    float product, rest, addend;
} SingleTerms;

LANE SingleTerms single_terms(Operation op, bool adds, u32 a, u32 b, u32 c, u32 *doubts) {
    int point = fraction_bits(SINGLE);
    u32 field = infinity32(SINGLE), power = msb32(SINGLE) | field;
    bool live = least32(a & field, b & field) != 0;
    a = pick32(live, a ^ (u32)op.negate_product << 31, 0);
    float product = real_of32(a) * real_of32(b), unit = real_of32(a & power) * real_of32(b & power);
    i32 scale = (i32)(bits_of32(unit) & field), gap = ((i32)(c & field) - scale) >> point;
    *doubts |= pick32(live, scale - ((bias(SINGLE) - QUICK_SCALE) << point), 0);

    float last_bit = unit * (float)power_of_two(-2 * point);
#if defined(__FP_FAST_FMAF) || defined(__FMA__)
    float rest = fmaf(real_of32(a), real_of32(b), -product) - (float)shortfall32(a, b) * last_bit;
#else /* The rest is small, so the low words of the two products give it. */
    u32 carries = (bits_of32(product) - bits_of32(unit)) >> point;
    u32 low = significand32(SINGLE, a) * significand32(SINGLE, b) - (u32)shortfall32(a, b);
    low -= bits_of32(product) << point << (carries & 3);
    float rest = (float)(i32)low * last_bit;
#endif

    u32 shown = adds && gap >= op.above ? 0 : ~0u; /* the addend hides the product */
    if (adds) *doubts |= (u32)(top(SINGLE) - 1 - field32(SINGLE, bits_of32(product)));
    SingleTerms terms;
    terms.product = real_of32(bits_of32(product) & shown);
    terms.rest = real_of32(bits_of32(rest) & shown);
    terms.addend = real_of32(quick_addend(op, c, gap, doubts));
    return terms;
}

/* As in double_sum. What is left is exact unless the error is its greater part. */
LANE u32 single_sum_quickly(Format out, bool adds, SingleTerms t, u32 *doubts) {
    float upper = t.product + t.addend;
    float error = sum_error32(t.product, t.addend, upper), left = error + t.rest;
    float sum = upper + (adds ? to_odd32(left, t.rest - (left - error)) : t.rest);
    *doubts |= (bits_of32(sum) & infinity32(SINGLE)) + hidden32(SINGLE);
    return quick_result(out, bits_of32(sum), doubts);
}
