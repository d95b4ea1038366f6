/* The matrix products of the MAU. The vectors here run over the MABs.
 *
 * A dot product of block floats is exact in the host's numbers, in any order. Where the addend is
 * of about the product's size, so is their sum, and the host does the one rounding: that is the
 * direct path. Any other cycle goes through the adder of mau.h. */

/* What a product works in. Result `lane` of a PE comes from row pe * lanes + lane. */
typedef struct {
    Factor vectors[CYCLES];
    double sums[CYCLES][2][COLUMNS];    /* of singles, at their true scale */
    i32 whole_sums[CYCLES][4][COLUMNS]; /* of the mantissas of halves; for singles the shortfall */
    Row cut[CYCLES][2];                 /* addends, cut off at the window's edge */
    /* The caller's: buses that it will soon write or read, which the multipliers fetch into the
     * cache while they work. The sums of a large product do not fit there. */
    const Row *soon[2][CYCLES];
} Dots;

/* Part `turn` of `turns`, of buses of this many words. */
INLINE void fetch_ahead(const Dots *dots, int words, u32 turn, int turns) {
    int lines = words * (int)sizeof(Row) / CACHE_LINE, share = CYCLES * lines / turns;
    UNROLLED (bus, 2)
        UNROLLED (k, share) {
            u32 line = turn * share + k;
            PREFETCH((const char *)dots->soon[bus][line / lines] + line % lines * CACHE_LINE);
        }
}

/* A kernel takes this many rows through all cycles at a time: 8 sums, which keep two multipliers
 * of latency 4 busy, for 6 loads. */
enum { ROWS_AT_ONCE = 2 };

/* Where a row's result lies in a row of words. */
INLINE int first_column(int precision, int row) { return row / lane_count(precision) * MABS; }

/* With `c`, out = matrix @ x + c, rounded once by the host. Without, the sums go to `dots`.
 * `alike`: the vectors of MAB 0 stand for all. */
INLINE void multiply_singles(int precision, bool alike, const Matrix *m, Dots *dots, const Bus *c,
                             Result out) {
    const u32 *addends[CYCLES][ROWS_AT_ONCE];
    UNROLLED (cycle, CYCLES)
        UNROLLED (lane, ROWS_AT_ONCE) addends[cycle][lane] = c ? word_of(c, cycle, lane) : ZEROS;
    for (int pe = 0; pe < PES; pe++)
        EVERY (i, MABS, DOUBLE_LANES) {
            const Factor *rows = m->rows + ROWS_AT_ONCE * pe;
            int column = pe * MABS + i;
            fetch_ahead(dots, 2, column / DOUBLE_LANES, COLUMNS / DOUBLE_LANES);
            Doubles sums[CYCLES][ROWS_AT_ONCE];
            UNROLLED (cycle, CYCLES)
                UNROLLED (lane, ROWS_AT_ONCE)
                    sums[cycle][lane] =
                        c ? load_singles(addends[cycle][lane] + column) : all_doubles(0);
            SHORT (k, block_size(precision))
                UNROLLED (cycle, CYCLES) {
                    const double *values = dots->vectors[cycle].values[k];
                    Doubles x = alike ? all_doubles(*values) : load_doubles(values + i);
                    UNROLLED (lane, ROWS_AT_ONCE)
                        sums[cycle][lane] = add_product(sums[cycle][lane],
                                                        load_doubles(rows[lane].values[k] + i), x);
                }
            UNROLLED (cycle, CYCLES)
                UNROLLED (lane, ROWS_AT_ONCE)
                    if (c) store_singles(out[cycle][lane] + column, sums[cycle][lane]);
                    else store_doubles(dots->sums[cycle][lane] + column, sums[cycle][lane]);
        }
}

INLINE Pairs pairs_of(int precision, const Factor *factor, int k, int mab) {
    if (precision == 'h') return load_pairs(factor->mantissas[k] + 2 * mab);
    return load_pairs(factor->low_bits[k] + mab);
}

/* Fills `whole_sums`. */
INLINE void multiply_wholes(int precision, const Matrix *m, Dots *dots) {
    int pairs = precision == 'h' ? 2 * PES : PES;
    for (int row = 0; row < block_rows(precision); row += ROWS_AT_ONCE)
        EVERY (i, MABS, PAIR_LANES) {
            int turn = (row / ROWS_AT_ONCE * MABS + i) / PAIR_LANES;
            if (precision == 'h') fetch_ahead(dots, WORDS, turn, 8 * MABS / PAIR_LANES);
            Pairs sums[CYCLES][ROWS_AT_ONCE];
            UNROLLED (cycle, CYCLES)
                UNROLLED (r, ROWS_AT_ONCE) sums[cycle][r] = load_pairs(ZEROS);
            SHORT (k, pairs)
                UNROLLED (cycle, CYCLES) {
                    Pairs x = pairs_of(precision, &dots->vectors[cycle], k, i);
                    UNROLLED (r, ROWS_AT_ONCE)
                        sums[cycle][r] = add_pairs(
                            sums[cycle][r],
                            multiply_pairs(pairs_of(precision, &m->rows[row + r], k, i), x));
                }
            int lane = row % lane_count(precision), column = first_column(precision, row) + i;
            UNROLLED (cycle, CYCLES)
                UNROLLED (r, ROWS_AT_ONCE)
                    store_pairs(dots->whole_sums[cycle][lane + r] + column, sums[cycle][r]);
        }
}

/* Adds the products of halves that have an extended factor. Eight of them fit in 16 bits. */
KERNEL void add_extended(const Factor *a, int row, Dots *dots) {
    _Alignas(64) i16 parts[CYCLES][2 * MABS] = {{0}};
    const Factor *x = dots->vectors;
    for (int k = 0; k < 2 * PES; k++)
        EACH (i, 2 * MABS)
            UNROLLED (cycle, CYCLES)
                parts[cycle][i] += extended_product(1, a->bits[k][i], x[cycle].bits[k][i]);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        i16 *part = parts[cycle];
        i32 *sums = dots->whole_sums[cycle][row % lane_count('h')] + first_column('h', row);
        u32 words = 0; /* those in which both are, which is rare */
        EACH (i, MABS) words |= pair_at(a->extended, i) & pair_at(x[cycle].extended, i);
        for (words = (words | words >> 16) & 0xffff; words; words &= words - 1) {
            float lowest_bit = (float)(words & (0 - words));
            int k = field32(SINGLE, bits_of32(lowest_bit)) - bias(SINGLE);
            EACH (i, 2 * MABS) part[i] += extended_product(2, a->bits[k][i], x[cycle].bits[k][i]);
        }
        EACH (i, MABS) sums[i] += upper_half(pair_at(part, i)) + lower_half(pair_at(part, i));
    }
}

typedef enum { DIRECT, DIRECT_IF_CUT, INDIRECT } Path;

/* A cycle may take the direct path if nothing is infinite or far from 1, and each addend is +0, or
 * begins within the window and at most `most` bits above the scale of its product. To be quick,
 * this holds all addends of a MAB against all of its rows. */
INLINE Path path_of(int precision, int below, int most, const Matrix *m, const Factor *x,
                    const Bus *c, int cycle) {
    Format f = format_of(precision);
    const u32 *addends[WORDS];
    UNROLLED (lane, lane_count(precision)) addends[lane] = word_of(c, cycle, lane);
    i32 doubts = 0, cuts = 0; /* a difference that must not be negative is ORed in */
    EACH (i, MABS) {
        u32 smallest = ~0u, greatest = 0; /* without the sign; less 1, a zero is not smallest */
        i32 minus_zero = 0;
        UNROLLED (k, block_rows(precision)) {
            u32 addend = addends[k / PES][k % PES * MABS + i], magnitude = addend << 1;
            smallest = magnitude - 1 < smallest ? magnitude - 1 : smallest;
            greatest = magnitude > greatest ? magnitude : greatest;
            minus_zero = least32(minus_zero, (i32)addend);
        }
        i32 low = (i32)(smallest >> 24) - bias(SINGLE), high = (i32)(greatest >> 24) - bias(SINGLE);
        doubts |= (low + QUICK_SCALE) | (bias(SINGLE) - high) | -(minus_zero == INT32_MIN);

        i32 field = x->fields[i];
        i32 low_scale = m->lowest[i] + field - 2 * bias(f);
        i32 high_scale = m->highest[i] + field - 2 * bias(f);
        i32 live = -(least32(m->highest[i], field) != 0), kept = low - high_scale + below;
        doubts |= live
                  & ((top(f) - 1 - greatest32(m->highest[i], field)) | (low_scale + QUICK_SCALE)
                     | (QUICK_SCALE - high_scale) | (kept - 1) | (most - (high - low_scale)));
        cuts |= live & (kept - fraction_bits(SINGLE));
    }
    return doubts < 0 ? INDIRECT : cuts < 0 ? DIRECT_IF_CUT : DIRECT;
}

/* Cuts the addends of a cycle of pseudo-singles. */
INLINE const Row *cut_addends(int below, const Matrix *m, Dots *dots, const Bus *c, int cycle) {
    for (int row = 0; row < block_rows('g'); row++) {
        int lane = row % lane_count('g'), column = first_column('g', row);
        const u32 *addends = word_of(c, cycle, lane) + column;
        EACH (i, MABS) {
            i32 left = m->rows[row].fields[i], right = dots->vectors[cycle].fields[i];
            i32 gap = field32(SINGLE, addends[i]) + bias(SINGLE) - left - right;
            u32 kept = pick32(least32(left, right) != 0, gap + below, ~0u);
            dots->cut[cycle][lane][column + i] = cut_off(addends[i], kept);
        }
    }
    return (const Row *)dots->cut[cycle];
}

/* The direct path for a cycle of halves. Their window is short, so the addend is often cut. */
INLINE void add_halves(Operation op, const Matrix *m, const Dots *dots, const Bus *c, int cycle,
                       Result out) {
    u32 flip = (u32)op.negate_product << 31, field = infinity32(SINGLE);
    int edge = op.below - 2 * (fraction_bits(HALF) - 1); /* bits below the unit of a product */
    for (int lane = 0; lane < lane_count('h'); lane++) {
        const u32 *addends = word_of(c, cycle, lane);
        EACH (i, MABS)
            UNROLLED (pe, PES) {
                int column = pe * MABS + i;
                float unit = m->rows[pe * lane_count('h') + lane].units[i]
                             * real_of32(bits_of32(dots->vectors[cycle].units[i]) ^ flip);
                i32 gap = (i32)((addends[column] & field) - (bits_of32(unit) & field));
                u32 addend = cut_off(addends[column], (gap >> fraction_bits(SINGLE)) + edge);
                float product = (float)dots->whole_sums[cycle][lane][column] * unit;
                out[cycle][lane][column] = bits_of32(product + real_of32(addend));
            }
    }
}

INLINE Product dot_product(Operation op, const Dots *dots, int cycle, int lane, int column,
                           i32 left, i32 right) {
    i32 whole = op.precision == 'g' ? 0 : dots->whole_sums[cycle][lane][column];
    if (op.precision == 'h') return matrix_product(op, 0, (float)whole, left, right);
    double unscale = power_of_two(-unit_exponent(SINGLE, left) - unit_exponent(SINGLE, right));
    return matrix_product(op, dots->sums[cycle][lane][column] * unscale - whole, 0, left, right);
}

/* The other path for a cycle. A row in doubt is done again. */
INLINE void accumulate_dots(Operation op, Format result, const Matrix *m, const Dots *dots,
                            const Bus *c, int cycle, Result out) {
    Format f = format_of(op.precision);
    _Alignas(64) i32 left[COLUMNS], right[COLUMNS];
    for (int lane = 0; lane < lane_count(op.precision); lane++) {
        const u32 *addends = word_of(c, cycle, lane);
        EACH (i, MABS)
            UNROLLED (pe, PES) {
                left[pe * MABS + i] = m->rows[pe * lane_count(op.precision) + lane].fields[i];
                right[pe * MABS + i] = dots->vectors[cycle].fields[i];
            }
        u32 doubts = 0;
        EACH (i, COLUMNS) {
            Product p = dot_product(op, dots, cycle, lane, i, left[i], right[i]);
            put_lane(result, lane, out[cycle], i,
                     accumulate_quickly(op, f, result, p, addends[i], &doubts));
        }
        if (doubts >> 31)
            EACH (i, COLUMNS) {
                Product p = dot_product(op, dots, cycle, lane, i, left[i], right[i]);
                put_lane(result, lane, out[cycle], i, accumulate(op, f, result, p, addends[i]));
            }
    }
}

/* `cycles` has a bit for each. */
INLINE void accumulate_cycles(int precision, Operation op, u32 cycles, const Matrix *m,
                              const Dots *dots, const Bus *c, Result out) {
    op.precision = precision; /* now a constant */
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        if (!(cycles >> cycle & 1)) continue;
        if (op.rounds) accumulate_dots(op, HALF, m, dots, c, cycle, out);
        else accumulate_dots(op, SINGLE, m, dots, c, cycle, out);
    }
}

enum { ALL_CYCLES = (1 << CYCLES) - 1 };

KERNEL void halves_fma(const Operation *op, const Row *words, Matrix *m, const Bus *x, const Bus *c,
                       Dots *dots, Result out) {
    bool has_extended = false;
    if (m->precision != 'h') unpack_matrix('h', words, m);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        unpack_halves(vector_block(x, cycle), &dots->vectors[cycle]);
        has_extended |= dots->vectors[cycle].has_extended;
    }
    multiply_wholes('h', m, dots);
    for (int row = 0; row < block_rows('h'); row++)
        if (has_extended || m->rows[row].has_extended) add_extended(&m->rows[row], row, dots);
    u32 left = ALL_CYCLES;
    for (int cycle = 0; cycle < CYCLES && !op->rounds && !op->negate_addend; cycle++)
        if (path_of('h', op->below, op->above - 1, m, &dots->vectors[cycle], c, cycle) != INDIRECT)
            add_halves(*op, m, dots, c, cycle, out), left ^= 1u << cycle;
    accumulate_cycles('h', *op, left, m, dots, c, out);
}

KERNEL void singles_fma(const Operation *op, const Row *words, Matrix *m, const Bus *x,
                        const Bus *c, Dots *dots, Result out) {
    if (m->precision != 'f') unpack_matrix('f', words, m);
    for (int cycle = 0; cycle < CYCLES; cycle++)
        unpack_singles('f', vector_block(x, cycle), MABS, 1, -1, &dots->vectors[cycle]);
    multiply_singles('f', false, m, dots, NULL, out);
    multiply_wholes('f', m, dots);
    accumulate_cycles('f', *op, ALL_CYCLES, m, dots, c, out);
}

INLINE void unpack_pseudo(bool alike, int sign, const Bus *x, Dots *dots) {
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        Factor *vector = &dots->vectors[cycle];
        unpack_singles('g', vector_block(x, cycle), alike ? 1 : MABS, sign, 0, vector);
        i32 field = vector->fields[0];
        if (alike)
            EACH (i, MABS) vector->fields[i] = field;
    }
}

KERNEL void pseudo_fma(Operation op, const Row *words, Matrix *m, const Bus *x, const Bus *c,
                       Dots *dots, Result out) {
    if (m->precision != 'g') unpack_matrix('g', words, m);
    bool alike = is_alike(x, 2);
    int sign = op.negate_product ? -1 : 1;
    op.negate_product = 0; /* the vectors take it */
    if (alike) unpack_pseudo(true, sign, x, dots);
    else unpack_pseudo(false, sign, x, dots);
    /* The window ends at the last bit of a product, so a sum is exact while it fits in a double. */
    int most = fraction_bits(DOUBLE) - 1 - op.below;
    u32 left = ALL_CYCLES;
    Bus addends = {.words = c->words};
    UNROLLED (cycle, CYCLES) addends.cycle[cycle] = c->words ? c->cycle[cycle] : NULL;
    for (int cycle = 0; cycle < CYCLES && !op.rounds && !op.negate_addend; cycle++) {
        Path path = path_of('g', op.below, most, m, &dots->vectors[cycle], c, cycle);
        if (path == DIRECT_IF_CUT) addends.cycle[cycle] = cut_addends(op.below, m, dots, c, cycle);
        if (path != INDIRECT) left ^= 1u << cycle;
    }
    if (left != ALL_CYCLES && alike) multiply_singles('g', true, m, dots, &addends, out);
    else if (left != ALL_CYCLES) multiply_singles('g', false, m, dots, &addends, out);
    if (!left) return;
    if (alike) multiply_singles('g', true, m, dots, NULL, out);
    else multiply_singles('g', false, m, dots, NULL, out);
    accumulate_cycles('g', op, left, m, dots, c, out);
}

INLINE void multiply_doubles(Operation op, Block a, const Bus *x, const Bus *c, int pe,
                             Result out) {
    int point = 2 * (block_bits('d') - 1);
    u64 sign = (u64)op.negate_product << 63;
    i32 row_fields[MABS], vector_fields[MABS];
    WideSums s;
    block_fields('d', a, MABS, row_fields);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *c0 = word_of(c, cycle, 0) + pe * MABS, *c1 = word_of(c, cycle, 1) + pe * MABS;
        Block v = vector_block(x, cycle);
        i64 *hi = s.hi + cycle * MABS, *lo = s.lo + cycle * MABS;
        block_fields('d', v, MABS, vector_fields);
        EACH (i, MABS) {
            hi[i] = lo[i] = 0;
            set_wide_terms(&s, cycle * MABS + i,
                           align64(op, DOUBLE, row_fields[i], vector_fields[i], sign, 0,
                                   joined(c0[i], c1[i])));
        }
        for (int k = 0; k < COLUMNS; k += MABS)
            EACH (i, MABS) {
                u64 p = joined(a.word[0][k + i], a.word[1][k + i]);
                u64 q = joined(v.word[0][k + i], v.word[1][k + i]);
                Wide product = double_product(fraction64(DOUBLE, p), fraction64(DOUBLE, q));
                hi[i] += signed_as64(DOUBLE, p ^ q, product.hi);
                lo[i] += signed_as64(DOUBLE, p ^ q, product.lo);
            }
    }
    if (op.rounds) finish_wide_sums(SINGLE, point, &s, pe, out);
    else finish_wide_sums(DOUBLE, point, &s, pe, out);
}

/* out = matrix @ x + c in each MAB. Words 2k and 2k + 1 of `matrix` are its physical row k.
 * `unpacked` is the caller's to keep, and to mark as stale when `matrix` changes. */
KERNEL int matrix_fma(const Operation *op, const Row *matrix, Matrix *unpacked, const Bus *x,
                      const Bus *c, Dots *dots, Result out) {
    switch (op->precision) {
    case 'd':
        for (int pe = 0; pe < PES; pe++)
            if (multiplies(*op, pe))
                multiply_doubles(*op, row_block('d', matrix, pe), x, c, pe, out);
            else pass_addend(*op, c, pe, out);
        break;
    case 'f': singles_fma(op, matrix, unpacked, x, c, dots, out); break;
    case 'g': pseudo_fma(*op, matrix, unpacked, x, c, dots, out); break;
    case 'h': halves_fma(op, matrix, unpacked, x, c, dots, out); break;
    default: return 0;
    }
    return result_words(op);
}
