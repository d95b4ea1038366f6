/* Fields, rounding and conversion (floats.py). A lane is zero above its width. */

LANE Bits SIZED(bits_of)(Real value) {
    Bits bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
LANE Real SIZED(real_of)(Bits bits) {
    Real value;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/* A compiler may turn ?: into a branch, and then not vectorise. */
LANE Bits SIZED(pick)(bool condition, Bits yes, Bits no) {
    return no ^ ((no ^ yes) & (0 - (Bits)condition));
}
LANE Signed SIZED(least)(Signed a, Signed b) { return a < b ? a : b; }
LANE Signed SIZED(greatest)(Signed a, Signed b) { return a > b ? a : b; }
LANE Bits SIZED(ones)(Signed count) { return ~(~(Bits)0 << count); }

LANE Bits SIZED(msb)(Format f) { return (Bits)1 << (f - 1); }
LANE Bits SIZED(hidden)(Format f) { return (Bits)1 << fraction_bits(f); }
LANE Bits SIZED(infinity)(Format f) { return (Bits)top(f) << fraction_bits(f); }
LANE Bits SIZED(sign)(Format f, Bits x) { return x & SIZED(msb)(f); }
LANE Bits SIZED(magnitude)(Format f, Bits x) { return x & (SIZED(msb)(f) - 1); }
LANE Signed SIZED(field)(Format f, Bits x) { return (Signed)(x >> fraction_bits(f) & top(f)); }
LANE Bits SIZED(fraction)(Format f, Bits x) { return x & (SIZED(hidden)(f) - 1); }
LANE Bits SIZED(significand)(Format f, Bits x) { return SIZED(fraction)(f, x) | SIZED(hidden)(f); }

/* The lane as a two's complement number, moved to the top of the host's word. */
LANE Signed SIZED(raised)(Format f, Bits x) { return (Signed)(x << (BITS - f)); }

/* `value` with the sign of the float x. */
LANE Signed SIZED(signed_as)(Format f, Bits x, Bits value) {
    return (Signed)SIZED(pick)(SIZED(raised)(f, x) < 0, 0 - value, value);
}

/* value / 2^shift to the nearest even integer, for shift >= 1. */
LANE Bits SIZED(round_shift)(Bits value, Signed shift) {
    Bits whole = value >> shift, rest = value << (BITS - shift);
    return SIZED(pick)((rest | (whole & 1)) > SIZED(msb)(BITS), whole + 1, whole);
}

/* value * 2^scale, rounded and normalised. If `out` is narrower than the host's float, `value`
 * must be exact or rounded to odd. */
LANE Bits SIZED(pack)(Format out, Real value, Signed scale) {
    Bits bits = SIZED(bits_of)(value), body = SIZED(magnitude)(BITS, bits);
    int point = fraction_bits(out), lift = bias(out) - bias(BITS);
    if (out != BITS) body = SIZED(round_shift)(body, fraction_bits(BITS) - point);
    Signed field = (Signed)(body >> point) + scale + lift;
    Bits finite = body + ((Bits)(scale + lift) << point);
    Bits result = SIZED(pick)(field < top(out), finite, SIZED(infinity)(out));
    result |= SIZED(sign)(BITS, bits) >> (BITS - out);
    return SIZED(pick)((field > 0) & (body != 0), result, 0);
}

/* The `e` suffix, to the host's width. Zeros and infinities lose their fraction unless it `keeps`.
 */
LANE Bits SIZED(widen)(bool keeps, Bits x) {
    Format f = BITS / 2;
    Signed field = SIZED(field)(f, x);
    bool ordinary = (Bits)(field - 1) < (Bits)(top(f) - 1);
    Bits wide = SIZED(pick)(field != 0, top(BITS), 0), fraction = SIZED(fraction)(f, x);
    wide = SIZED(pick)(ordinary, field + bias(BITS) - bias(f), wide);
    if (!keeps) fraction = SIZED(pick)(ordinary, fraction, 0);
    return SIZED(sign)(f, x) << f | wide << fraction_bits(BITS)
           | fraction << (fraction_bits(BITS) - fraction_bits(f));
}

#if BITS == 32
/* The `r` suffix of an input: the exponent is clamped, and nothing is cleared. */
LANE u32 narrow(u32 x) {
    int point = fraction_bits(HALF);
    u32 body = round_shift32(magnitude32(SINGLE, x), fraction_bits(SINGLE) - point);
    i32 field = least32(greatest32((i32)(body >> point) - bias(SINGLE) + bias(HALF), 0), top(HALF));
    return sign32(SINGLE, x) >> HALF | (u32)field << point | fraction32(HALF, body);
}
#endif
