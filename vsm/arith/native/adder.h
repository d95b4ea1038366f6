/* Rounding and the finite adder; floats.py explains the method. */

typedef struct {
    int below, above;
} Window;

INLINE double sum_error(double a, double b, double total) {
    double virtual = total - a;
    return (a - (total - virtual)) + (b - virtual);
}

INLINE double odd_sum(double a, double b) {
    double total = a + b, error = sum_error(a, b, total);
    u64 bits = bits_of(total), inexact = when64(error != 0) & 1;
    return double_of((bits - ((bits ^ bits_of(error)) >> 63 & inexact)) | inexact);
}

/* value * 2^scale as a single or a half, rounded and normalised. `value` is within the range of
 * the host's normal floats, or zero. */
INLINE u32 pack(Format f, double value, i32 scale) {
    if (f.fraction != 23) { /* round here, so that the conversion below is exact */
        u64 bits = bits_of(value), unit = 1ull << (52 - f.fraction);
        value = double_of((bits + (unit / 2 - 1) + (bits / unit & 1)) & (0 - unit));
    }
    u32 single = bits_of_float((float)value), fraction = (single & 0x7fffff) >> (23 - f.fraction);
    i32 field = single >> 23 & 255, exponent = field + scale + bias(f) - 127;
    u32 result = single >> 31 << sign_bit(f) | (u32)least(exponent, top(f)) << f.fraction;
    return (result | (fraction & when(exponent < top(f)))) & when(exponent > 0) & when(field != 0);
}

INLINE u32 infinity(Format f, u32 sign) { return sign << sign_bit(f) | (u32)top(f) << f.fraction; }

/* A tile of products, each value * 2^scale. Where `live` is clear there is none. Where `endless`
 * is not zero, a factor is infinite and that is the result. */
typedef struct {
    double value[TILE];
    i32 scale[TILE], live[TILE];
    u32 endless[TILE];
} Products;

/* z = product + c for singles c. One loop would be a single long chain that keeps the CPU waiting.
 */
INLINE void accumulate(Format out, Window window, Products *restrict p, const u32 *cs, u32 negate,
                       int n, u32 *restrict z) {
    float addend[TILE], kept[TILE];
    for (int i = 0; i < n; i++) {
        u32 c = cs[i] ^ negate << 31;
        i32 field = c >> 23 & 255, exponent = field - 127, present = when(field != 0);
        i32 live = p->live[i] & ~(present & when(exponent - p->scale[i] >= window.above));
        i32 scale = p->scale[i] = pick(live, p->scale[i], exponent);
        present &= when(exponent - scale > -window.below - 2);
        i32 gap = greatest(exponent - scale, -window.below);
        u32 unit = 1u << greatest(23 - window.below - gap, 0), cut = c & (unit - 1);
        u32 fraction = ((c - cut) | (unit & when(cut != 0))) & 0x7fffff;
        addend[i] = float_of(((c & 0x80000000) | (u32)(gap + 127) << 23 | fraction) & present);
        kept[i] = float_of(bits_of_float(1) & live);
        p->endless[i] |= infinity(out, c >> 31) & when(field == 255) & when(p->endless[i] == 0);
    }
    for (int i = 0; i < n; i++) p->value[i] = odd_sum(p->value[i] * kept[i], addend[i]);
    for (int i = 0; i < n; i++)
        z[i] = p->endless[i] | (pack(out, p->value[i], p->scale[i]) & when(p->endless[i] == 0));
}

/* A product of doubles, or a sum of them: hi * 2^52 + lo, where lo ends in 16 zero bits. */
typedef struct {
    i64 hi, lo;
} Wide;

/* The significands come as their high and low words. */
INLINE Wide wide_product(u32 x0, u32 x1, u32 y0, u32 y1, i64 negative) {
    u32 mask = (1 << 26) - 1, low = (x1 & 0xffff) * (y1 & 0xffff);
    u32 x_hi = x0 << 6 | x1 >> 26, x_lo = x1 & mask, y_hi = y0 << 6 | y1 >> 26, y_lo = y1 & mask;
    u64 middle = (u64)x_hi * y_lo + (u64)x_lo * y_hi, hi = (u64)x_hi * y_hi + (middle >> 26);
    u64 lo = ((middle & mask) << 26) + (u64)x_lo * y_lo - low + (1u << 30 & when(low != 0));
    return (Wide){(i64)(hi ^ negative) - negative, (i64)(lo ^ negative) - negative};
}

/* floor(value / 2^shift) if that is within 2^47. AVX2 can neither shift nor convert an i64. */
INLINE double shifted(i64 value, int shift) {
    u64 lifted = ((u64)value + (1ull << (47 + shift))) >> shift;
    return double_of(bits_of(0x1p52) + lifted) - (0x1p52 + 0x1p47);
}

/* product * 2^(scale - point) + c for a double c; the result is a single if `rounds`. */
INLINE u64 accumulate_wide(int rounds, Window window, Wide product, int point, i32 scale, i32 live,
                           u64 c) {
    u32 high = (u32)(c >> 32);
    i32 field = high >> 20 & 0x7ff, exponent = field - 1023, present = when(field != 0);
    live &= ~(present & when(exponent - scale >= window.above));
    scale = pick(live, scale, exponent);
    present &= when(exponent - scale > -window.below - 2);
    i32 gap = greatest(exponent - scale, -window.below);
    u64 kept = (1ull << 52) - 1, sign = c & 1ull << 63;
    /* The bits below the window are those that adding a large power of two would round away. */
    u64 unit = bits_of(0x1p52 + power_of_two(least(greatest(52 - window.below - gap, 0), 52)))
               - bits_of(0x1p52);
    u64 cut = c & (unit - 1), fraction = ((c - cut) | (unit & when64(cut != 0))) & kept;
    double addend = double_of((sign | (u64)(gap + 1023) << 52 | fraction) & (i64)present);
    double hi = shifted(product.hi, 8) * (power_of_two(60 - point) * (live & 1));
    double lo = shifted(((product.hi & 255) << 52) + product.lo, 16)
                * (power_of_two(16 - point) * (live & 1));
    double lower = lo + addend, upper = hi + lower;
    double rest = odd_sum(sum_error(hi, lower, upper), sum_error(lo, addend, lower));
    if (rounds) {
        u32 single = pack(SINGLE, odd_sum(upper, rest), scale);
        return pick(when(field == 0x7ff), infinity(SINGLE, high >> 31), single);
    }
    u64 bits = bits_of(upper + rest), result;
    i64 own = bits >> 52 & 0x7ff, biased = own + scale;
    result =
        pick64(when64(biased < 0x7ff), bits + ((u64)(i64)scale << 52), (bits >> 52 | 0x7ff) << 52);
    result &= when64(biased > 0) & when64(own != 0);
    return pick64((i64)when(field == 0x7ff), sign | 0x7ffull << 52, result);
}
