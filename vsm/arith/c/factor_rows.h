/* The factors of a matrix product: their check, and the form in which they are multiplied.
 * The vectors here run over the MABs. */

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

INLINE bool any_malformed(int precision, const Row *matrix, u32 rows, const Bus *x) {
    u32 marks[MABS] = {0};
    for (int cycle = 0; cycle < CYCLES && x; cycle++)
        mark_malformed(precision, vector_block(x, cycle), marks);
    for (int row = 0; row < block_rows(precision); row++)
        if (rows >> row & 1) mark_malformed(precision, row_block(precision, matrix, row), marks);
    u32 any = 0;
    EACH (i, MABS) any |= marks[i];
    return any != 0;
}

/* Whether x, if given, or one of the `rows` (a bit for each) is no block float in some MAB. */
KERNEL bool is_malformed(int precision, const Row *matrix, u32 rows, const Bus *x) {
    switch (precision) {
    case 'd': return any_malformed('d', matrix, rows, x);
    case 'f': return any_malformed('f', matrix, rows, x);
    case 'g': return any_malformed('g', matrix, rows, x);
    case 'h': return any_malformed('h', matrix, rows, x);
    default: return false;
    }
}

/* The exponent field of a block, which for a malformed one is the greatest. */
INLINE void block_fields(int precision, Block block, int mabs, i32 *fields) {
    EACH (i, mabs) {
        i32 field = 0;
        UNROLLED (k, block_size(precision))
            field = greatest32(field, element(precision, block, k, i) & field_mask(precision));
        fields[i] = field >> field_shift(precision);
    }
}

/* A block of halves or singles in each MAB, taken apart. */
typedef struct {
    _Alignas(64) i32 fields[MABS];
    union {
        struct {
            double values[8][MABS];
            u32 low_bits[PES][MABS]; /* of singles: pairs whose product is the shortfall */
        };
        struct {
            i16 mantissas[2 * PES][2 * MABS]; /* of halves; 0 for an extended one */
            u16 bits[2 * PES][2 * MABS];      /* the words as halves, in the host's order */
            u16 extended[2 * MABS]; /* bit k: that half of word k is extended, and not zero */
            float units[MABS];      /* what a mantissa of 1 is worth */
            bool has_extended;
        };
    };
} Factor;

/* The exponent of the last fraction bit of a block, which has no hidden bit. */
INLINE i32 unit_exponent(Format f, i32 field) { return field - bias(f) - (fraction_bits(f) - 1); }

INLINE u32 pair_at(const void *halves, int mab) {
    u32 pair;
    memcpy(&pair, (const char *)halves + 4 * mab, sizeof pair);
    return pair;
}

INLINE void unpack_halves(Block block, Factor *to) {
    _Alignas(64) i16 highest[2 * MABS];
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
            to->mantissas[k][i] = half_mantissa(to->bits[k][i]);
        }
        highest[i] = high, to->extended[i] = marks;
    }
    EACH (i, MABS) {
        u32 pair = pair_at(highest, i);
        i32 field = to->fields[i] = field32(HALF, greatest32(upper_half(pair), lower_half(pair)));
        u32 unit = (u32)(unit_exponent(HALF, field) + bias(SINGLE)) << fraction_bits(SINGLE);
        to->units[i] = real_of32(pick32(field != 0, unit, 0));
        extended |= pair_at(to->extended, i);
    }
    to->has_extended = extended != 0;
}

/* The values of the first `mabs` MABs, of which a double holds any: an infinity counts as a large
 * number. They are multiplied by `sign`. `side` is as for `shortfall_factors`. */
INLINE void unpack_singles(int precision, Block block, int mabs, int sign, int side, Factor *to) {
    _Alignas(64) double units[MABS];
    block_fields(precision, block, mabs, to->fields);
    EACH (i, mabs) {
        double unit = sign * power_of_two(unit_exponent(SINGLE, to->fields[i]));
        units[i] = real_of64(pick64(to->fields[i] != 0, bits_of64(unit), 0));
    }
    EACH (i, mabs)
        UNROLLED (k, block_size(precision)) {
            u32 x = element(precision, block, k, i);
            to->values[k][i] = single_mantissa(precision, x) * units[i];
            if (precision == 'f') to->low_bits[k][i] = shortfall_factors(x, side);
        }
}

/* A matrix register, taken apart once for all the products until it is written again. */
typedef struct {
    Factor rows[16];
    /* The range of the exponent fields in each MAB. Rows of zeros have none. */
    i32 lowest[MABS], highest[MABS];
    int precision; /* as which it was read, or 0 if it is stale */
} Matrix;

INLINE void unpack_matrix(int precision, const Row *words, Matrix *to) {
    EACH (i, MABS) to->lowest[i] = top(format_of(precision)), to->highest[i] = 0;
    for (int row = 0; row < block_rows(precision); row++) {
        Block block = row_block(precision, words, row);
        if (precision == 'h') unpack_halves(block, &to->rows[row]);
        else unpack_singles(precision, block, MABS, 1, 1, &to->rows[row]);
        EACH (i, MABS) {
            i32 field = to->rows[row].fields[i];
            to->lowest[i] = least32(to->lowest[i], (i32)pick32(field != 0, field, INT32_MAX));
            to->highest[i] = greatest32(to->highest[i], field);
        }
    }
    to->precision = precision;
}
