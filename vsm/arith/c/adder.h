/* The finite adder of the MAU (floats.py). Its addend is as wide as the host's float. */

/* The multiplier before it leaves out the product of the factors' low bits, and puts a quarter of
 * its range in its place. This is by how much a product of singles or doubles falls short. */
LANE Signed SIZED(shortfall)(Bits x, Bits y) {
    int bits = BITS == SINGLE ? 5 : 16;
    Bits low = (x & SIZED(ones)(bits)) * (y & SIZED(ones)(bits));
    return (Signed)SIZED(pick)(low != 0, low - ((Bits)1 << (2 * bits - 2)), 0);
}

LANE Real SIZED(sum_error)(Real a, Real b, Real total) {
    Real part = total - a;
    return (a - (total - part)) + (b - part);
}

/* total + error rounded to odd, which a second, shorter rounding cannot tell from the exact sum. */
LANE Real SIZED(to_odd)(Real total, Real error) {
    Bits bits = SIZED(bits_of)(total), inward = (bits ^ SIZED(bits_of)(error)) >> (BITS - 1);
    return SIZED(real_of)(error != 0 ? (bits - inward) | 1 : bits);
}

LANE Real SIZED(odd_sum)(Real a, Real b) {
    return SIZED(to_odd)(a + b, SIZED(sum_error)(a, b, a + b));
}

/* x without its low bits. If any was set, the lowest that stays is set. */
LANE Bits SIZED(sticky_cut)(Bits x, Signed count) {
    Bits kept = x >> count;
    return SIZED(pick)(kept << count != x, (kept | 1) << count, x);
}

/* The result is (weight * product + addend) * 2^scale, where the product leaves its exponents out.
 * The weight is 1 or -1, or 0 if the product does not count. */
typedef struct {
    Real weight, addend;
    Signed scale;
} SIZED(Terms);

/* Lines c up with a product whose factors have the exponent fields `left` and `right` in format f.
 * The top bit of `sign` negates the product, and that of `infinite_sign` an infinite one. */
LANE SIZED(Terms) SIZED(align)(Operation op, Format f, Signed left, Signed right, Bits sign,
                               Bits infinite_sign, Bits c) {
    int point = fraction_bits(BITS);
    bool live = SIZED(least)(left, right) != 0;
    c ^= (Bits)op.negate_addend << (BITS - 1);

    /* An infinite product takes the addend's place, but +inf wins over -inf. */
    Bits infinity = SIZED(infinity)(BITS);
    infinity |= SIZED(pick)((Signed)c >= (Signed)infinity, 0, SIZED(sign)(BITS, infinite_sign));
    c = SIZED(pick)(live & (SIZED(greatest)(left, right) == top(f)), infinity, c);

    /* An addend above the window hides the product. A zero does so only where both underflow. */
    Signed field = SIZED(field)(BITS, c), gap = field - bias(BITS) - (left + right - 2 * bias(f));
    live = live & (gap < op.above) & (field != top(BITS));
    gap = (Signed)SIZED(pick)(live, gap, 0);

    /* The bits below the window leave a sticky bit, unless even the first is two places down. */
    Signed place = SIZED(greatest)(gap, -op.below);
    Signed cut = SIZED(greatest)(point - op.below - place, 0);
    Bits fraction = SIZED(fraction)(BITS, SIZED(sticky_cut)(c, cut));
    Bits addend = SIZED(sign)(BITS, c) | (Bits)(place + bias(BITS)) << point | fraction;

    SIZED(Terms) terms;
    terms.weight =
        SIZED(real_of)(SIZED(pick)(live, SIZED(sign)(BITS, sign) | SIZED(bits_of)(1), 0));
    terms.addend = SIZED(real_of)(SIZED(pick)((field != 0) & (gap >= -op.below - 1), addend, 0));
    terms.scale = field - bias(BITS) - gap;
    return terms;
}

/* x as the host would write it: zeros and infinities have no fraction, and zeros no sign. */
LANE Bits SIZED(normalised)(Bits x) {
    Bits field = x & SIZED(infinity)(BITS), bare = x ^ SIZED(fraction)(BITS, x);
    return SIZED(pick)(field != 0, SIZED(pick)(field == SIZED(infinity)(BITS), bare, x), 0);
}

/* a * 1 + c, not narrowed. The window is wide enough for this sum to be rounded correctly, so the
 * host's differs only in its subnormals and its NaN. */
LANE Bits SIZED(plain_sum)(Bits a, Bits c) {
    Real total = SIZED(real_of)(SIZED(normalised)(a)) + SIZED(real_of)(SIZED(normalised)(c));
    Bits bits = SIZED(bits_of)(total), infinity = SIZED(infinity)(BITS);
    return SIZED(pick)(total != total, infinity, SIZED(pick)((bits & infinity) != 0, bits, 0));
}
