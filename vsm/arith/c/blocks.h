/* Conversion to block floats (blocks.py), which keep all but `spare` bits of the fraction. */

/* 1 if rounding the spare bits away can carry into the exponent. */
LANE Signed SIZED(carries)(Format f, int spare, Bits x) {
    return (Signed)((SIZED(fraction)(f, x) + ((Bits)1 << spare)) >> fraction_bits(f));
}

/* The exponent field that x needs. A block takes the greatest. Halves drop their spare bits by
 * raising it, and pseudo-singles by clearing them. */
LANE Signed SIZED(needed_field)(Format f, int spare, Bits x) {
    Signed field = SIZED(field)(f, x), raised = f == HALF ? spare : 0;
    return (Signed)SIZED(pick)(field != 0, field + SIZED(carries)(f, spare, x) + raised, 0);
}

LANE Bits SIZED(to_block)(Format f, int spare, bool extended, Signed common, Bits x) {
    int point = fraction_bits(f), cleared = f == HALF ? 0 : spare;
    Signed field = SIZED(field)(f, x), gap = common - field;
    bool tiny = extended & (gap - SIZED(carries)(f, spare, x) >= EXTENDED_SHIFT + spare);
    Signed shift =
        SIZED(least)(gap + 1 + cleared - SIZED(pick)(tiny, EXTENDED_SHIFT, 0), point + 2);
    /* The significand over 2^shift, as a host's float. Adding 2^host rounds that to an integer. */
    int host = fraction_bits(BITS);
    Bits scaled = (Bits)(bias(BITS) + point - shift) << host;
    Bits rounder = (Bits)(bias(BITS) + host) << host;
    scaled |= SIZED(fraction)(f, x) << (host - point);
    Real whole = SIZED(real_of)(scaled) + SIZED(real_of)(rounder);
    Bits mantissa = (SIZED(bits_of)(whole) - rounder) << cleared;
    mantissa = SIZED(pick)(field != 0, mantissa, 0);
    Bits shared = SIZED(pick)(tiny | (extended & (mantissa == 0)), 0, (Bits)common << point);
    return SIZED(sign)(f, x) | SIZED(pick)(common < top(f), shared | mantissa, SIZED(infinity)(f));
}
