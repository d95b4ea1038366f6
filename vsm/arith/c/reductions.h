/* The nodes of the reduction network (reductions.py). */

/* Sign and magnitude as a number in the order of `max` and `min`. */
LANE Signed SIZED(ordered)(Format f, Bits x) {
    Signed raised = SIZED(raised)(f, x);
    return raised ^ (Signed)((Bits)(raised >> (BITS - 1)) >> 1);
}

/* Takes one more input into a node other than fadd. The result may have stray bits above its
 * width. `and` and `or` normalise even a lone input, so a node starts from reduce_first. */
LANE Bits SIZED(reduce_next)(int function, Format f, Bits x, Bits y) {
    switch (function) {
    case REDUCE_max: return SIZED(pick)(SIZED(ordered)(f, x) > SIZED(ordered)(f, y), x, y);
    case REDUCE_min: return SIZED(pick)(SIZED(ordered)(f, x) < SIZED(ordered)(f, y), x, y);
    case REDUCE_iadd: return x + y;
    case REDUCE_band: return x & y;
    case REDUCE_and: return SIZED(pick)(y != 0, x, 0);
    case REDUCE_bor: return x | y;
    case REDUCE_or: return SIZED(pick)(y != 0, 1, x);
    default: return 0;
    }
}
LANE Bits SIZED(reduce_first)(int function, Bits x) {
    return function == REDUCE_and || function == REDUCE_or ? x != 0 : x;
}

/* fadd takes two passes over its inputs. The first finds this. */
typedef struct {
    Signed field;   /* the greatest exponent field */
    Signed highest; /* the greatest input as an integer, which shows a +inf */
} SIZED(Peak);

LANE SIZED(Peak) SIZED(peak_with)(Format f, SIZED(Peak) peak, Bits x) {
    peak.field = SIZED(greatest)(peak.field, SIZED(field)(f, x));
    peak.highest = SIZED(greatest)(peak.highest, SIZED(raised)(f, x));
    return peak;
}

/* The second adds up these: each input rounded to three guard bits below the greatest. */
LANE Signed SIZED(sum_term)(Format f, SIZED(Peak) peak, Bits x) {
    int point = fraction_bits(BITS), kept = fraction_bits(f) + GUARD_BITS;
    Signed field = SIZED(field)(f, x);
    Bits sign = SIZED(sign)(f, x) << (BITS - f);
    Bits bits = f == BITS ? x : sign | SIZED(magnitude)(f, x) << (point - fraction_bits(f));
    bits += (Bits)(bias(BITS) + kept - peak.field) << point;
    Real term =
        SIZED(real_of)(SIZED(pick)(field > SIZED(greatest)(peak.field - kept - 2, 0), bits, 0));
    /* Adding 2^point rounds to an integer. A term that large is one already. */
    Bits large = sign | (Bits)(bias(BITS) + point) << point;
    Real rounder = SIZED(real_of)(SIZED(pick)(field < peak.field - kept + point, large, 0));
    return (Signed)((term + rounder) - rounder);
}

LANE Bits SIZED(sum_result)(Format f, Format out, SIZED(Peak) peak, Signed total) {
    Real value = (Real)total; /* the one rounding, unless the result is narrower */
    if (out != f) value = SIZED(to_odd)(value, (Real)(total - (Signed)value));
    Bits finite = SIZED(pack)(out, value, peak.field - (bias(f) + fraction_bits(f) + GUARD_BITS));
    Bits sign =
        SIZED(pick)(peak.highest < SIZED(raised)(f, SIZED(infinity)(f)), SIZED(msb)(out), 0);
    return SIZED(pick)(peak.field == top(f), sign | SIZED(infinity)(out), finite);
}
