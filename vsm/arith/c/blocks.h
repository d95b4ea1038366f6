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

/* What depends on `common` alone is computed once for a whole block. */
LANE Bits SIZED(to_block)(Format f, int spare, bool extended, Signed common, Bits x) {
    int point = fraction_bits(f), host = fraction_bits(BITS), cleared = f == HALF ? 0 : spare;
    Signed gap = common - SIZED(field)(f, x);
    bool tiny = extended & (gap - SIZED(carries)(f, spare, x) >= EXTENDED_SHIFT + spare);
    bool finite = common < top(f);

    /* An element with no greater a magnitude than this gives a mantissa of 0. */
    Signed lowest = SIZED(greatest)(common - (point + 2 + extended * EXTENDED_SHIFT), 1);
    Signed lost = (Signed)(SIZED(pick)(finite, (Bits)lowest << point, SIZED(msb)(f)) - 1);

    /* The mantissa before rounding, as a host's float. Adding 2^host rounds it to an integer. */
    Bits magnitude = SIZED(magnitude)(f, x), rounder = (Bits)(bias(BITS) + host) << host;
    Bits scale = (Bits)(bias(BITS) + point - 1 - cleared - common) << host;
    Bits exact = (magnitude << (host - point)) + scale;
    exact += SIZED(pick)(tiny, (Bits)EXTENDED_SHIFT << host, 0);
    exact = SIZED(pick)((Signed)magnitude > lost, exact, 0);
    Real whole = SIZED(real_of)(exact) + SIZED(real_of)(rounder);
    Bits mantissa = (SIZED(bits_of)(whole) - rounder) << cleared;

    Bits shared = SIZED(pick)(finite, (Bits)common << point, SIZED(infinity)(f));
    shared = SIZED(pick)(finite & (tiny | (extended & (mantissa == 0))), 0, shared);
    return SIZED(sign)(f, x) | shared | mantissa;
}
