/* The matrix products of the MAU. The vectors here run over the MABs. */

/* The two words of each PE that hold one block float in each MAB. */
typedef struct {
    const u32 *word[2];
} Block;

INLINE Block vector_block(const Bus *x, int cycle) {
    Block block = {{word_of(x, cycle, 0), word_of(x, cycle, 1)}};
    return block;
}

INLINE Block row_block(int precision, const Row *matrix, int row) {
    const Row *words = logical_row(precision, matrix, row);
    Block block = {{words[0], words[1]}};
    return block;
}

/* Element k of the block in a MAB; of a double, the high word. Their order is of no account. */
INLINE u32 element(int precision, Block block, int k, int mab) {
    Format f = format_of(precision);
    return lane_of(f, k / PES, block.word[word_index(f, k / PES)][k % PES * MABS + mab]);
}

/* Marks the MABs in which the exponents differ. An extended half has none. */
INLINE void mark_malformed(int precision, Block block, u32 *marks) {
    EACH (i, MABS) {
        u32 some = 0, all = ~0u;
        if (precision == 'h') { /* both halves of a word at once */
            u32 signs = paired(msb32(HALF), msb32(HALF));
            u32 mask = paired(infinity32(HALF), infinity32(HALF));
            UNROLLED (k, 2 * PES) {
                u32 fields = block.word[k / PES][k % PES * MABS + i] & mask;
                u32 absent = (signs - fields) & signs; /* a bit for each half without a field */
                some |= fields, all &= fields | (absent - (absent >> (HALF - 1)));
            }
            some |= some >> 16, all &= all >> 16;
        } else {
            UNROLLED (k, block_size(precision))
                some |= element(precision, block, k, i), all &= element(precision, block, k, i);
        }
        marks[i] |= some & ~all & field_mask(precision);
    }
}

INLINE int any_malformed(int precision, Operation op, const Row *matrix, const Bus *x) {
    u32 marks[MABS] = {0};
    int count = lane_count(precision), end = least32(op.last, PES) * count;
    for (int cycle = 0; cycle < CYCLES; cycle++)
        mark_malformed(precision, vector_block(x, cycle), marks);
    for (int row = greatest32(op.first, 0) * count; row < end; row++)
        mark_malformed(precision, row_block(precision, matrix, row), marks);
    u32 any = 0;
    EACH (i, MABS) any |= marks[i];
    return any != 0;
}

/* Whether x, or a row in use, is no block float in some MAB. */
KERNEL int is_malformed(const Operation *op, const Row *matrix, const Bus *x) {
    switch (op->precision) {
    case 'd': return any_malformed('d', *op, matrix, x);
    case 'f': return any_malformed('f', *op, matrix, x);
    case 'g': return any_malformed('g', *op, matrix, x);
    case 'h': return any_malformed('h', *op, matrix, x);
    default: return 0;
    }
}

/* The exponent field of a block, which for a malformed one is the greatest. */
INLINE void block_fields(int precision, Block block, i32 *fields) {
    EACH (i, MABS) {
        i32 field = 0;
        UNROLLED (k, block_size(precision))
            field = greatest32(field, element(precision, block, k, i) & field_mask(precision));
        fields[i] = field >> field_shift(precision);
    }
}

/* A block of halves or singles, taken apart. */
typedef struct {
    _Alignas(64) double singles[8][MABS];
    float halves[16][MABS];
    u16 bits[2 * PES][2 * MABS]; /* its words as halves, in the host's order */
    u16 extended[2 * MABS];      /* bit k: that half of word k is extended, and not zero */
    bool has_extended;
    Block block;
} Mantissas;

INLINE u32 pair_at(const void *halves, int mab) {
    u32 pair;
    memcpy(&pair, (const char *)halves + 4 * mab, sizeof pair);
    return pair;
}
INLINE i32 upper_half(u32 pair) { return (i32)pair >> 16; }
INLINE i32 lower_half(u32 pair) { return (i32)(pair << 16) >> 16; }

INLINE void load_halves(Block block, Mantissas *to, i32 *fields) {
    _Alignas(64) i16 mantissas[2 * PES][2 * MABS], highest[2 * MABS];
    u32 extended = 0;
    UNROLLED (word, 2)
        EACH (i, COLUMNS)
            memcpy((char *)to->bits + 4 * (word * COLUMNS + i), &block.word[word][i], 4);
    EACH (i, 2 * MABS) {
        i16 high = 0;
        u16 marks = 0;
        UNROLLED (k, 2 * PES) {
            i16 magnitude = (i16)magnitude32(HALF, to->bits[k][i]);
            high = magnitude > high ? magnitude : high;
            marks |= (u16)(-is_extended(to->bits[k][i]) & 1 << k);
            mantissas[k][i] = half_mantissa(to->bits[k][i]);
        }
        highest[i] = high, to->extended[i] = marks;
    }
    EACH (i, MABS) {
        UNROLLED (k, 2 * PES) {
            to->halves[2 * k][i] = (float)upper_half(pair_at(mantissas[k], i));
            to->halves[2 * k + 1][i] = (float)lower_half(pair_at(mantissas[k], i));
        }
        u32 pair = pair_at(highest, i);
        fields[i] = field32(HALF, greatest32(upper_half(pair), lower_half(pair)));
        extended |= pair_at(to->extended, i);
    }
    to->has_extended = extended != 0;
}

INLINE void load_block(int precision, Block block, Mantissas *to, i32 *fields) {
    to->block = block;
    if (precision == 'h') {
        load_halves(block, to, fields);
        return;
    }
    block_fields(precision, block, fields);
    EACH (i, MABS)
        UNROLLED (k, block_size(precision))
            to->singles[k][i] = single_mantissa(precision, element(precision, block, k, i));
}

/* The sums of products for one lane of the result, and the exponent fields of their factors. */
typedef struct {
    _Alignas(64) double singles[CYCLES][COLUMNS];
    float halves[CYCLES][COLUMNS];
    i32 left[COLUMNS], right[CYCLES][COLUMNS];
} Dots;

/* Adds the products that have an extended factor. Eight of them fit in 16 bits. */
INLINE void add_extended(const Mantissas *a, const Mantissas *x, Dots *dots, int column) {
    _Alignas(64) i16 parts[CYCLES][2 * MABS] = {{0}};
    for (int k = 0; k < 2 * PES; k++)
        EACH (i, 2 * MABS)
            UNROLLED (cycle, CYCLES)
                parts[cycle][i] += extended_product(1, a->bits[k][i], x[cycle].bits[k][i]);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        i16 *part = parts[cycle];
        u32 words = 0; /* those in which both are, which is rare */
        EACH (i, MABS) words |= pair_at(a->extended, i) & pair_at(x[cycle].extended, i);
        for (words = (words | words >> 16) & 0xffff; words; words &= words - 1) {
            float lowest_bit = (float)(words & (0 - words));
            int k = field32(SINGLE, bits_of32(lowest_bit)) - bias(SINGLE);
            EACH (i, 2 * MABS) part[i] += extended_product(2, a->bits[k][i], x[cycle].bits[k][i]);
        }
        EACH (i, MABS)
            dots->halves[cycle][column + i] +=
                (float)(upper_half(pair_at(part, i)) + lower_half(pair_at(part, i)));
    }
}

/* One row times the vectors of all cycles. The sums are exact, in any order. */
INLINE void dot(int precision, const Mantissas *a, const Mantissas *x, Dots *dots, int column) {
    EACH (i, MABS)
        UNROLLED (cycle, CYCLES) {
            float halves = -0.0f;
            double singles = -0.0;
            i32 missing = 0;
            UNROLLED (k, block_size(precision)) {
                if (precision == 'h') halves += a->halves[k][i] * x[cycle].halves[k][i];
                else singles += a->singles[k][i] * x[cycle].singles[k][i];
                u32 p = element(precision, a->block, k, i);
                u32 q = element(precision, x[cycle].block, k, i);
                if (precision == 'f') missing += signed_as32(SINGLE, p ^ q, shortfall32(p, q));
            }
            if (precision == 'h') dots->halves[cycle][column + i] = halves;
            else dots->singles[cycle][column + i] = singles - missing;
        }
    if (precision != 'h') return;
    bool has_extended = a->has_extended;
    UNROLLED (cycle, CYCLES) has_extended |= x[cycle].has_extended;
    if (has_extended) add_extended(a, x, dots, column);
}

INLINE Product dot_product(Operation op, const Dots *dots, int cycle, int i) {
    bool halves = op.precision == 'h';
    return matrix_product(op, halves ? 0 : dots->singles[cycle][i],
                          halves ? dots->halves[cycle][i] : 0, dots->left[i],
                          dots->right[cycle][i]);
}

/* A row in doubt is done again. */
INLINE void accumulate_dots(Operation op, Format result, bool adds, const Dots *dots, const Bus *c,
                            int lane, Result out) {
    Format f = format_of(op.precision);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *addends = word_of(c, cycle, lane);
        u32 doubts = 0;
        EACH (i, COLUMNS) {
            Product p = dot_product(op, dots, cycle, i);
            put_lane(result, lane, out[cycle], i,
                     accumulate_quickly(op, f, result, p, adds ? addends[i] : 0, &doubts));
        }
        if (doubts >> 31)
            EACH (i, COLUMNS) {
                Product p = dot_product(op, dots, cycle, i);
                put_lane(result, lane, out[cycle], i, accumulate(op, f, result, p, addends[i]));
            }
    }
}

INLINE void multiply_words(int precision, Operation op, const Row *matrix, const Bus *x,
                           const Bus *c, Result out) {
    Mantissas vectors[CYCLES], row;
    Dots dots;
    op.precision = precision; /* now a constant */
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        i32 *fields = dots.right[cycle];
        load_block(precision, vector_block(x, cycle), &vectors[cycle], fields);
        EACH (i, MABS)
            UNROLLED (pe, PES) fields[pe * MABS + i] = fields[i];
    }
    for (int lane = 0; lane < lane_count(precision); lane++) {
        for (int pe = 0; pe < PES; pe++) {
            Block a = row_block(precision, matrix, pe * lane_count(precision) + lane);
            load_block(precision, a, &row, dots.left + pe * MABS);
            dot(precision, &row, vectors, &dots, pe * MABS);
        }
        if (op.rounds) accumulate_dots(op, HALF, true, &dots, c, lane, out);
        else if (c->words) accumulate_dots(op, SINGLE, true, &dots, c, lane, out);
        else accumulate_dots(op, SINGLE, false, &dots, c, lane, out);
    }
}

INLINE void multiply_doubles(Operation op, Block a, const Bus *x, const Bus *c, int pe,
                             Result out) {
    int point = 2 * (block_bits('d') - 1);
    u64 sign = (u64)op.negate_product << 63;
    i32 row_fields[MABS], vector_fields[MABS];
    WideSums s;
    block_fields('d', a, row_fields);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *c0 = word_of(c, cycle, 0) + pe * MABS, *c1 = word_of(c, cycle, 1) + pe * MABS;
        Block v = vector_block(x, cycle);
        i64 *hi = s.hi + cycle * MABS, *lo = s.lo + cycle * MABS;
        block_fields('d', v, vector_fields);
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

/* out = matrix @ x + c in each MAB. Words 2k and 2k + 1 of `matrix` are its physical row k. */
KERNEL int matrix_fma(const Operation *op, const Row *matrix, const Bus *x, const Bus *c,
                      Result out) {
    switch (op->precision) {
    case 'd':
        for (int pe = 0; pe < PES; pe++)
            if (multiplies(*op, pe))
                multiply_doubles(*op, row_block('d', matrix, pe), x, c, pe, out);
            else pass_addend(*op, c, pe, out);
        break;
    case 'f': multiply_words('f', *op, matrix, x, c, out); break;
    case 'g': multiply_words('g', *op, matrix, x, c, out); break;
    case 'h': multiply_words('h', *op, matrix, x, c, out); break;
    default: return 0;
    }
    return result_words(op);
}
