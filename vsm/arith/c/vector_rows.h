/* The vector operations of the MAU. */

INLINE int result_words(const Operation *op) {
    return lane_count(op->precision) * result_format(op->precision, op->rounds) / SINGLE;
}

/* Stores a lane of the result. The upper half of a word must come first. */
INLINE void put_lane(Format out, int lane, Row *z, int i, u32 value) {
    u32 *word = &z[word_index(out, lane)][i], kept = lane % 2 ? 0xffff0000 : 0;
    *word = out == SINGLE ? value : (*word & kept) | value << (lane % 2 ? 0 : 16);
}

INLINE void put_double(Format out, Row *z, int i, u64 value) {
    if (out == DOUBLE) z[0][i] = (u32)(value >> 32), z[1][i] = (u32)value;
    else z[0][i] = (u32)value;
}

/* The fast path for a row of singles; returns its doubts. It takes two loops: one would be a long
 * chain of dependent instructions, which keeps the CPU waiting. */
INLINE u32 fma_singles(Operation op, Format result, bool adds, const u32 *a, const u32 *b,
                       const u32 *c, int lane, Row *out) {
    _Alignas(64) float products[COLUMNS], rests[COLUMNS], addends[COLUMNS];
    u32 doubts = 0;
    EACH (i, COLUMNS) {
        SingleTerms t = single_terms(op, adds, a[i], b[i], adds ? c[i] : 0, &doubts);
        products[i] = t.product, rests[i] = t.rest, addends[i] = t.addend;
    }
    EACH (i, COLUMNS) {
        SingleTerms t = {products[i], rests[i], adds ? addends[i] : 0};
        put_lane(result, lane, out, i, single_sum_quickly(result, adds, t, &doubts));
    }
    return doubts;
}

/* Halves or singles. A row in doubt is done again. */
INLINE void fma_words(Operation op, Format f, Format result, bool adds, const Bus *a, const Bus *b,
                      const Bus *c, Result out) {
    for (int cycle = 0; cycle < CYCLES; cycle++)
        for (int lane = 0; lane < DOUBLE / f; lane++) {
            const u32 *x = word_of(a, cycle, word_index(f, lane));
            const u32 *y = word_of(b, cycle, word_index(f, lane));
            const u32 *addends = word_of(c, cycle, lane);
            u32 doubts = 0;
            if (f == SINGLE)
                doubts = fma_singles(op, result, adds, x, y, addends, lane, out[cycle]);
            else
                EACH (i, COLUMNS) {
                    Product p =
                        vector_product(op, f, lane_of(f, lane, x[i]), lane_of(f, lane, y[i]));
                    put_lane(result, lane, out[cycle], i,
                             accumulate_quickly(op, f, result, p, addends[i], &doubts));
                }
            if (doubts >> 31)
                EACH (i, COLUMNS) {
                    Product p =
                        vector_product(op, f, lane_of(f, lane, x[i]), lane_of(f, lane, y[i]));
                    put_lane(result, lane, out[cycle], i, accumulate(op, f, result, p, addends[i]));
                }
        }
}

/* Products of doubles and their addends, for one PE of each MAB in each cycle. They too take
 * several loops. */
typedef struct {
    _Alignas(64) i64 hi[CYCLES * MABS];
    i64 lo[CYCLES * MABS], scale[CYCLES * MABS];
    double weight[CYCLES * MABS], addend[CYCLES * MABS];
} WideSums;

INLINE void set_wide_terms(WideSums *s, int i, Terms64 terms) {
    s->weight[i] = terms.weight, s->addend[i] = terms.addend, s->scale[i] = terms.scale;
}

INLINE void finish_wide_sums(Format out, int point, WideSums *s, int pe, Result z) {
    EACH (i, CYCLES * MABS) {
        Wide product = {s->hi[i], s->lo[i]};
        s->addend[i] = double_sum(out, product, point, s->weight[i], s->addend[i]);
    }
    for (int cycle = 0; cycle < CYCLES; cycle++)
        EACH (i, MABS) {
            int k = cycle * MABS + i;
            put_double(out, z[cycle], pe * MABS + i, pack64(out, s->addend[k], s->scale[k]));
        }
}

/* A PE that does not multiply passes its addend. */
INLINE void pass_addend(Operation op, const Bus *c, int pe, Result z) {
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *c0 = word_of(c, cycle, 0) + pe * MABS, *c1 = word_of(c, cycle, 1) + pe * MABS;
        u64 x[MABS];
        EACH (i, MABS) x[i] = normalised64(joined(c0[i] ^ (u32)op.negate_addend << 31, c1[i]));
        if (op.rounds)
            EACH (i, MABS)
                put_double(SINGLE, z[cycle], pe * MABS + i, pack64(SINGLE, real_of64(x[i]), 0));
        else
            EACH (i, MABS) put_double(DOUBLE, z[cycle], pe * MABS + i, x[i]);
    }
}

INLINE void fma_doubles(Operation op, const Bus *a, const Bus *b, const Bus *c, int pe,
                        Result out) {
    WideSums s;
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *a0 = word_of(a, cycle, 0) + pe * MABS, *a1 = word_of(a, cycle, 1) + pe * MABS;
        const u32 *b0 = word_of(b, cycle, 0) + pe * MABS, *b1 = word_of(b, cycle, 1) + pe * MABS;
        const u32 *c0 = word_of(c, cycle, 0) + pe * MABS, *c1 = word_of(c, cycle, 1) + pe * MABS;
        EACH (i, MABS) {
            u64 x = joined(a0[i], a1[i]), y = joined(b0[i], b1[i]);
            u64 sign = x ^ y ^ (u64)op.negate_product << 63;
            Wide product = double_product(significand64(DOUBLE, x), significand64(DOUBLE, y));
            s.hi[cycle * MABS + i] = product.hi, s.lo[cycle * MABS + i] = product.lo;
            set_wide_terms(&s, cycle * MABS + i,
                           align64(op, DOUBLE, field64(DOUBLE, x), field64(DOUBLE, y), sign, sign,
                                   joined(c0[i], c1[i])));
        }
    }
    if (op.rounds) finish_wide_sums(SINGLE, 2 * fraction_bits(DOUBLE), &s, pe, out);
    else finish_wide_sums(DOUBLE, 2 * fraction_bits(DOUBLE), &s, pe, out);
}

/* `vadd` and `vpassa` of singles or doubles, where nothing is narrowed. */
INLINE void plain_sums(Operation op, Format f, bool adds, const Bus *a, const Bus *c, Result out) {
    u32 flip_a = (u32)op.negate_product << 31, flip_c = (u32)op.negate_addend << 31;
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *as[] = {word_of(a, cycle, 0), word_of(a, cycle, 1)};
        const u32 *cs[] = {word_of(c, cycle, 0), word_of(c, cycle, 1)};
        EACH (i, COLUMNS) {
            u64 wide = joined(as[0][i] ^ flip_a, as[1][i]);
            u64 addend = joined(cs[0][i] ^ flip_c, cs[1][i]);
            if (f == DOUBLE)
                put_double(f, out[cycle], i, adds ? plain_sum64(wide, addend) : normalised64(wide));
            else
                UNROLLED (lane, 2) {
                    u32 x = as[lane][i] ^ flip_a;
                    out[cycle][lane][i] =
                        adds ? plain_sum32(x, cs[lane][i] ^ flip_c) : normalised32(x);
                }
        }
    }
}

/* `fvpassar`, the usual way from singles to halves. */
INLINE void pass_as_halves(Operation op, const Bus *a, Result out) {
    u32 flip = (u32)op.negate_product << 31;
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *upper = word_of(a, cycle, 0), *lower = word_of(a, cycle, 1);
        EACH (i, COLUMNS)
            out[cycle][0][i] = paired(pack32(HALF, real_of32(normalised32(upper[i] ^ flip)), 0),
                                      pack32(HALF, real_of32(normalised32(lower[i] ^ flip)), 0));
    }
}

/* out = a * b + c in each lane; without b, a + c. `first` and `last` count for doubles only. */
KERNEL int vector_fma(const Operation *op, const Bus *a, const Bus *b, const Bus *c, Result out) {
    Format f = format_of(op->precision);
    if (!b && !op->rounds && f != HALF && op->first == 0 && op->last == PES) {
        if (f == SINGLE && c->words) plain_sums(*op, SINGLE, true, a, c, out);
        else if (f == SINGLE) plain_sums(*op, SINGLE, false, a, c, out);
        else plain_sums(*op, DOUBLE, true, a, c, out);
        return result_words(op);
    }
    if (!b && !c->words && op->rounds && f == SINGLE) {
        pass_as_halves(*op, a, out);
        return result_words(op);
    }
    _Alignas(64) Row one[2];
    const Row *words = (const Row *)one;
    Bus ones = {{words, words, words, words}, 2};
    if (!b) {
        u32 high = (u32)((u64)bias(f) << fraction_bits(f) << (DOUBLE - f) >> 32);
        if (f == HALF) high |= high >> 16;
        EACH (i, COLUMNS) one[0][i] = high, one[1][i] = f == DOUBLE ? 0 : high;
        b = &ones;
    }
    if (f == HALF && op->rounds) fma_words(*op, HALF, HALF, true, a, b, c, out);
    else if (f == HALF) fma_words(*op, HALF, SINGLE, true, a, b, c, out);
    else if (f == SINGLE && op->rounds) fma_words(*op, SINGLE, HALF, true, a, b, c, out);
    else if (f == SINGLE && c->words) fma_words(*op, SINGLE, SINGLE, true, a, b, c, out);
    else if (f == SINGLE) fma_words(*op, SINGLE, SINGLE, false, a, b, c, out);
    else
        for (int pe = 0; pe < PES; pe++)
            if (multiplies(*op, pe)) fma_doubles(*op, a, b, c, pe, out);
            else pass_addend(*op, c, pe, out);
    return result_words(op);
}

/* 1 for each result that is not negative. */
KERNEL void mau_flags(const Operation *op, const Bus *z, Row flags[CYCLES]) {
    Format out = result_format(op->precision, op->rounds);
    int count = lane_count(op->precision);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        EACH (i, COLUMNS) flags[cycle][i] = 0;
        for (int lane = 0; lane < count; lane++) {
            const u32 *words = word_of(z, cycle, word_index(out, lane));
            u32 sign = out == HALF && lane % 2 ? msb32(HALF) : msb32(SINGLE);
            u32 bits = result_flag_bits(*op, lane);
            EACH (i, COLUMNS) flags[cycle][i] |= pick32(words[i] & sign, 0, bits);
        }
    }
}
