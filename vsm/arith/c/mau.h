/* The multipliers of the MAU, and the sums of their products with an addend (mau.py).
 * A vector product and a matrix product go through the same adder. */

/* Results for each PE and cycle. */
LANE int lane_count(int precision) { return DOUBLE / format_of(precision); }

/* The elements that each PE gives to a block in a matrix product. */
LANE int block_share(int precision) { return precision == 'f' ? 1 : lane_count(precision); }

LANE Format result_format(int precision, bool rounds) {
    return (precision == 'd' ? DOUBLE : SINGLE) >> rounds;
}

LANE bool multiplies(Operation op, int pe) { return pe >= op.first && pe < op.last; }

LANE int block_size(int precision) { return PES * block_share(precision); }

LANE int block_rows(int precision) { return PES * lane_count(precision); }

/* The exponent field within an element of a block, or the high word of a double. */
LANE int field_shift(int precision) { return fraction_bits(format_of(precision)) % SINGLE; }
LANE u32 field_mask(int precision) {
    return (u32)top(format_of(precision)) << field_shift(precision);
}

/* The first of the two words of a row of a matrix register, as one precision numbers its rows. */
LANE int row_address(int precision, int row) {
    return 2 * row * (lane_count('h') / lane_count(precision));
}

/* The flags that a result of the MAU raises if it is not negative. */
LANE u32 result_flag_bits(Operation op, int lane) {
    return flag_bits(op.precision == 'h' ? HALF : result_format(op.precision, op.rounds), lane);
}

LANE double power_of_two(int exponent) {
    return real_of64((u64)(bias(DOUBLE) + exponent) << fraction_bits(DOUBLE));
}

/* The signed mantissa of an element of a block of singles, in units of the last fraction bit. */
LANE float single_mantissa(int precision, u32 x) {
    int point = fraction_bits(SINGLE);
    u32 base = sign32(SINGLE, x) | (u32)(bias(SINGLE) + point) << point;
    return real_of32(base | (fraction32(SINGLE, x) & ~ones32(point - block_bits(precision))))
           - real_of32(base);
}

/* Two i16 whose dot product with those of the other factor, from the other `side` (1 or -1), is
 * the signed shortfall32 of two singles: their low bits multiplied, less 16 * 16 unless that is 0.
 */
LANE u32 shortfall_factors(u32 x, int side) {
    u32 low = x & ones32(5), quarter = pick32(low != 0, 16 * side, 0);
    return paired(signed_as32(SINGLE, x, low), signed_as32(SINGLE, x, quarter));
}

/* An element of a block of halves is extended if it has no exponent field. */

LANE bool has_field(u16 x) { return (u16)(x & infinity32(HALF)) != 0; }
LANE bool is_extended(u16 x) { return (u16)(magnitude32(HALF, x) - 1) < (u16)(hidden32(HALF) - 1); }
LANE i16 signed_half(u16 x, u16 value) {
    i16 flip = (i16)((i16)x >> 15);
    return (i16)((value ^ flip) - flip);
}

/* The signed mantissa, but 0 if it is extended: those products are rounded one by one. */
LANE i16 half_mantissa(u16 x) { return signed_half(x, (u16)(fraction32(HALF, x) & -has_field(x))); }

/* The products of extended halves: a * b / 2^6 if one factor is extended and a * b / 2^12 if both
 * are, with the multiplier's own faulty rounding (mau._extended_product). All of it fits in 16
 * bits, which doubles the lanes of a vector. */

LANE u16 corner(int bits, u16 a, u16 b) { return (u16)((a & ones32(bits)) * (b & ones32(bits))); }

/* The exact product of the mantissas of two halves, over 2^shift. */
LANE u16 shifted_product(int shift, u16 x, u16 y) {
    u16 high = (u16)((u32)(u16)(x << 7) * (u16)(y << 7) >> 16);
    return (u16)(high >> (shift - 2));
}

/* These give whether to round up. The half bit misses the carries that are `lost`, and the sticky
 * bit some positions. */
LANE bool once_extended(u16 a, u16 b) {
    u16 product = (u16)((u32)a * b), inner = corner(2, a, b);
    u16 lost = (u16)(inner + ((corner(3, a, b) - inner) & 15));
    bool rounds = (u16)(product & 63) >= (u16)(lost + 32);
    bool sticky_or_odd = (u16)(product & (64 | 15)) != (u16)(inner & 4);
    return rounds & sticky_or_odd;
}

LANE bool twice_extended(u16 a, u16 b) {
    u16 product = (u16)(a * b), core = corner(4, a, b), inner = corner(5, a, b);
    u16 lost = (u16)(core + ((inner - core) & 511) + ((corner(6, a, b) - inner) & 255));
    u16 unseen = (u16)((corner(3, a, b) == 16) << 4);
    bool rounds = (u16)(product & 4095) >= (u16)(lost + 2048);
    u16 sticky_or_odd =
        (u16)(((product & (4096 | 127)) ^ unseen) | ((product - lost) & 1024) | (inner & 256));
    return rounds & (sticky_or_odd != 0);
}

/* The signed product of two elements if just `count` of them are extended, and otherwise 0. */
LANE i16 extended_product(int count, u16 x, u16 y) {
    u16 a = (u16)fraction32(HALF, x), b = (u16)fraction32(HALF, y);
    bool up = count == 1 ? once_extended(x, y) : twice_extended(a, b); /* the first sees 7 bits */
    u16 product = (u16)(shifted_product(count * EXTENDED_SHIFT, x, y) + up);
    bool counts = count == 1 ? has_field(x) != has_field(y) : !has_field(x | y);
    return signed_half(x ^ y, (u16)(product & -counts));
}

/* A product of halves or singles, or a sum of them: mantissas / 2^point, with the exponent fields
 * `left` and `right`. */
typedef struct {
    double singles; /* eight products of singles are exact in a double, */
    float halves;   /* and sixteen of halves in a float */
    int point;
    i32 left, right;
    u32 sign, infinite_sign; /* as for align */
} Product;

LANE Product vector_product(Operation op, Format f, u32 a, u32 b) {
    i32 x = (i32)significand32(f, a), y = (i32)significand32(f, b);
    u32 sign = (a ^ b) << (SINGLE - f) ^ (u32)op.negate_product << 31;
    Product p;
    p.singles = (double)x * y - shortfall32(a, b), p.halves = (float)x * (float)y;
    p.point = 2 * fraction_bits(f), p.left = field32(f, a), p.right = field32(f, b);
    p.sign = p.infinite_sign = sign;
    return p;
}

LANE Product matrix_product(Operation op, double singles, float halves, i32 left, i32 right) {
    Product p;
    p.singles = singles, p.halves = halves;
    p.point = 2 * (fraction_bits(format_of(op.precision)) - 1), p.left = left, p.right = right;
    p.sign = (u32)op.negate_product << 31, p.infinite_sign = 0;
    return p;
}

/* product + c for a single c. */
LANE u32 accumulate(Operation op, Format f, Format out, Product p, u32 c) {
    Terms32 t = align32(op, f, p.left, p.right, p.sign, p.infinite_sign, c);
    float weight = t.weight * (float)power_of_two(-p.point), sum;
    if (f == HALF) {
        sum = out == SINGLE ? p.halves * weight + t.addend : odd_sum32(p.halves * weight, t.addend);
    } else {
        double total = odd_sum64(p.singles * weight, t.addend);
        sum = (float)total;
        if (out == HALF) sum = to_odd32(sum, (float)(total - sum));
    }
    return pack32(out, sum, t.scale);
}

/* Doubles: a product, or a sum of four, is hi * 2^52 + lo, where lo ends in 16 zero bits. */

typedef struct {
    i64 hi, lo;
} Wide;

LANE Wide double_product(u64 x, u64 y) {
    u64 limb = ones64(26), x_hi = x >> 26, x_lo = x & limb, y_hi = y >> 26, y_lo = y & limb;
    u64 middle = x_hi * y_lo + x_lo * y_hi;
    Wide product;
    product.hi = (i64)(x_hi * y_hi + (middle >> 26));
    product.lo = (i64)(((middle & limb) << 26) + x_lo * y_lo) - shortfall64(x, y);
    return product;
}

/* floor(value / 2^shift) if that is within 2^47. AVX2 can neither shift nor convert an i64. */
LANE double shifted(i64 value, int shift) {
    u64 lifted = ((u64)value + ((u64)1 << (47 + shift))) >> shift;
    return real_of64(bits_of64(power_of_two(52)) + lifted) - (power_of_two(52) + power_of_two(47));
}

/* weight * product / 2^point + addend, by Boldo and Melquiond's correctly rounded sum of three. */
LANE double double_sum(Format out, Wide product, int point, double weight, double addend) {
    double hi = shifted(product.hi, 8) * (weight * power_of_two(60 - point));
    double lo =
        shifted(((product.hi & 255) << 52) + product.lo, 16) * (weight * power_of_two(16 - point));
    double lower = lo + addend, upper = hi + lower;
    double rest = odd_sum64(sum_error64(hi, lower, upper), sum_error64(lo, addend, lower));
    return out == DOUBLE ? upper + rest : odd_sum64(upper, rest);
}
