/* The lane-wise operations of the ALU and their flags (alu.py). */

#if BITS == 32
/* The top five fraction bits of rsqrt, by the exponent's parity and the input's top four. */
LANE u32 rsqrt_estimate(u32 index) {
    static const u32 estimates[32] = {
        13, 11, 10, 9,  8,  7,  6,  5,  4,  4,  3,  2,  2,  1,  1,  0,
        31, 30, 28, 26, 25, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13,
    };
    return estimates[index];
}
#endif

/* Numbers in the order of `max` and `min`. */
LANE Signed SIZED(rank)(Kind kind, Bits x) {
    Format f = kind.f;
    if (!kind.is_float) return SIZED(raised)(f, x ^ (Bits)kind.is_unsigned << (f - 1));
    return SIZED(signed_as)(f, x, SIZED(pick)(SIZED(field)(f, x) != 0, SIZED(magnitude)(f, x), 0));
}

/* Whether a bit of x is 0, counting from the top. */
LANE bool SIZED(is_clear)(Format f, Bits x, int bit) { return !(x & SIZED(msb)(f) >> bit); }

/* Counts go up to twice the width; from the width on, all bits leave. */
LANE Bits SIZED(shift_right)(Kind kind, Bits x, Bits y) {
    Format f = kind.f;
    Bits fill = (Bits)(SIZED(raised)(f, x) >> (BITS - 1)) & ((Bits)kind.is_unsigned - 1);
    fill >>= BITS - f;
    return SIZED(pick)(y & f, 0, (x ^ fill) >> (y & (f - 1))) ^ fill;
}

LANE Bits SIZED(rotate_left)(Format f, Bits x, Bits y) {
    return x << (y & (f - 1)) | x >> ((0 - y) & (f - 1));
}

LANE Bits SIZED(rsqrt)(Format f, Bits x) {
    int point = fraction_bits(f);
    Bits field = (Bits)((3 * bias(f) - 1) / 2 - ((SIZED(field)(f, x) + 1) >> 1));
    return field << point | (Bits)rsqrt_estimate((u32)(x >> (point - 4)) & 31) << (point - 5);
}

LANE Bits SIZED(relu)(Format f, Bits x, Bits y, int bit) {
    return SIZED(pick)(SIZED(is_clear)(f, x, bit), y, SIZED(msb)(f));
}

LANE Bits SIZED(leaky)(Format f, Bits x, Bits y, int doublings) {
    Signed field = SIZED(field)(f, y);
    Bits scaled = y + ((Bits)doublings << fraction_bits(f));
    scaled = SIZED(pick)(field + doublings > 0, scaled, SIZED(msb)(f));
    bool positive = SIZED(is_clear)(f, x, 0), infinite = field == top(f);
    return SIZED(pick)(positive | infinite, y, scaled);
}

LANE Bits SIZED(floor)(Format f, Bits x) {
    int point = fraction_bits(f);
    Signed field = SIZED(field)(f, x), exponent = field - bias(f);
    Signed cut = point - SIZED(least)(SIZED(greatest)(exponent, 0), point);
    Bits negative = (Bits)(SIZED(raised)(f, x) >> (BITS - 1));
    Bits whole = (((x + negative) >> cut) - negative) << cut; /* a negative x grows in magnitude */
    Bits fractional = negative & (SIZED(msb)(f) | (Bits)bias(f) << point);
    return SIZED(pick)(field != 0, SIZED(pick)(exponent < 0, fractional, whole), x);
}

LANE Bits SIZED(to_integer)(Kind kind, Bits x) {
    Format f = kind.f;
    int is_signed = !kind.is_unsigned;
    Signed exponent = SIZED(field)(f, x) - bias(f);
    Bits whole = SIZED(significand)(f, x) << (f - 1 - fraction_bits(f));
    whole = SIZED(pick)(exponent < 0, 0, whole >> ((f - 1 - exponent) & (f - 1)));
    Bits flip = (Bits)(SIZED(raised)(f, x) >> (BITS - 1)) & (0 - (Bits)is_signed);
    Bits limit = ~(Bits)0 >> (BITS - f + is_signed);
    return SIZED(pick)(exponent >= f - is_signed, limit ^ flip, (whole ^ flip) - flip);
}

/* The result may have stray bits above its width. */
LANE Bits SIZED(alu_lane)(int function, Kind kind, Bits x, Bits y) {
    Format f = kind.f;
    switch (function) {
    case ALU_add: return x + y;
    case ALU_sub: return x - y;
    case ALU_inc: return x + 1;
    case ALU_dec: return x - 1;
    case ALU_not: return ~x;
    case ALU_and: return x & y;
    case ALU_or: return x | y;
    case ALU_xor: return x ^ y;
    case ALU_max: return SIZED(pick)(SIZED(rank)(kind, x) >= SIZED(rank)(kind, y), x, y);
    case ALU_min: return SIZED(pick)(SIZED(rank)(kind, x) <= SIZED(rank)(kind, y), x, y);
    case ALU_passa: return x;
    case ALU_lsl: return SIZED(pick)(y & f, 0, x << (y & (f - 1)));
    case ALU_lsr: return SIZED(shift_right)(kind, x, y);
    case ALU_bsl: return SIZED(rotate_left)(f, x, y);
    case ALU_bsr: return SIZED(rotate_left)(f, x, 0 - y);
    case ALU_lnot: return x == 0;
    case ALU_rsqrt: return SIZED(rsqrt)(f, x);
    case ALU_packbit: return x << 1 | y >> (f - 1);
    case ALU_relu:
    case ALU_relu0: return SIZED(relu)(f, x, y, 0);
    case ALU_relu1: return SIZED(relu)(f, x, y, 1);
    case ALU_relu2: return SIZED(relu)(f, x, y, 2);
    case ALU_relu3: return SIZED(relu)(f, x, y, 3);
    case ALU_lrelud: return SIZED(leaky)(f, x, y, -1);
    case ALU_lreluo: return SIZED(leaky)(f, x, y, -3);
    case ALU_ilrelud: return SIZED(leaky)(f, x, y, 1);
    case ALU_floor: return SIZED(floor)(f, x);
    case ALU_ftoi: return SIZED(to_integer)(kind, x);
    default: return 0;
    }
}

/* z is the result, without stray bits. */
LANE bool SIZED(flag_lane)(int flag, Kind kind, Bits x, Bits y, Bits z) {
    Format f = kind.f;
    Bits positive = SIZED(msb)(f) - 1, is_unsigned = 0 - (Bits)kind.is_unsigned;
    switch (flag) {
    case FLAG_carry: return (z >= (x & is_unsigned)) & (z <= (positive | is_unsigned));
    case FLAG_borrow: return z <= ((x & is_unsigned) | (positive & ~is_unsigned));
    case FLAG_zero: return z == 0;
    case FLAG_chosen: return z == x;
    case FLAG_x0: return SIZED(is_clear)(f, x, 0);
    case FLAG_x1: return SIZED(is_clear)(f, x, 1);
    case FLAG_x2: return SIZED(is_clear)(f, x, 2);
    case FLAG_x3: return SIZED(is_clear)(f, x, 3);
    case FLAG_y0: return SIZED(is_clear)(f, y, 0);
    default: return false;
    }
}
