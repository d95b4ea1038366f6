/* The matrix unit on a GPU. A thread multiplies its PE's rows by the vector of its cycle. */

struct Multiplied {
    Words result;
    bool malformed; /* its part of the vector, or one of its rows, is no block float */
};

/* Of a double, the high word's. */
LANE i32 field_of(int precision, u32 element) {
    return (i32)((element & field_mask(precision)) >> field_shift(precision));
}

LANE bool is_stray(int precision, u32 element, i32 common) {
    i32 field = field_of(precision, element);
    return (field != common) & (field || precision != 'h');
}

/* The long word that PE `pe` gives to a row of this thread's PE. */
LANE Words row_words(int precision, const Row *matrix, int lane, int pe) {
    const Row *words = matrix + row_address(precision, own_pe() * lane_count(precision) + lane);
    return {{words[0][MABS * pe + own_mab()], words[1][MABS * pe + own_mab()]}};
}

/* The signed mantissas of a word: one of a single, or two i16 of halves. */
LANE u32 mantissas_of(int precision, u32 word) {
    if (precision == 'h') return paired(half_mantissa(word >> 16), half_mantissa(word));
    int spare = fraction_bits(SINGLE) - block_bits(precision);
    return signed_as32(SINGLE, word, fraction32(SINGLE, word) >> spare);
}

/* A thread's rows, taken apart once for all the products until their register is written again. */
struct Unpacked {
    int space, precision; /* where they are from, or NONE, and as what they were read */
    u32 malformed, has_extended;
    i32 fields[4];
    u32 mantissas[4][2 * PES]; /* [lane][word of the block] */
};

template <int precision> __device__ __noinline__ void unpack(const Row *matrix, Unpacked *to) {
    const Format f = precision == 'd' ? DOUBLE : precision == 'h' ? HALF : SINGLE;
    bool malformed = false, has_extended = false;
    for (int lane = 0; lane < lane_count(precision); lane++) {
        Words of[PES];
        i32 common = 0;
        UNROLLED (pe, PES) of[pe] = row_words(precision, matrix, lane, pe);
        UNROLLED (k, block_size(precision))
            common = greatest32(common, field_of(precision, get_lane(f, k / PES, of[k % PES])));
        UNROLLED (k, block_size(precision)) {
            u32 element = get_lane(f, k / PES, of[k % PES]);
            malformed |= is_stray(precision, element, common);
            has_extended |= f == HALF && is_extended(element);
        }
        to->fields[lane] = common;
        if (f != DOUBLE)
            UNROLLED (k, 2 * PES)
                to->mantissas[lane][k] = mantissas_of(precision, of[k % PES].w[k / PES]);
    }
    to->precision = precision, to->malformed = malformed, to->has_extended = has_extended;
}

/* For each row of halves, the sum of its products that have an extended factor. */
__device__ __noinline__ Words extended_sums(const Row *matrix, Words own) {
    Words sums = {};
    for (int pe = 0; pe < PES; pe++) {
        Words x = {{from_pe(own.w[0], pe), from_pe(own.w[1], pe)}};
        UNROLLED (lane, 4) {
            Words row = row_words('h', matrix, lane, pe);
            UNROLLED (k, 4) {
                u32 p = get_lane(HALF, k, row), q = get_lane(HALF, k, x);
                if (is_extended(p) || is_extended(q))
                    sums.w[lane] += extended_product(1, p, q) + extended_product(2, p, q);
            }
        }
    }
    return sums;
}

LANE Words doubles_product(Operation op, const Row *matrix, i32 left, i32 right, Words own,
                           Words c) {
    Wide sum = {0, 0};
    UNROLLED (pe, PES) {
        u64 a = first_long(row_words('d', matrix, 0, pe));
        u64 b = joined(from_pe(own.w[0], pe), from_pe(own.w[1], pe));
        Wide product = double_product(fraction64(DOUBLE, a), fraction64(DOUBLE, b));
        sum.hi += signed_as64(DOUBLE, a ^ b, product.hi);
        sum.lo += signed_as64(DOUBLE, a ^ b, product.lo);
    }
    Terms64 t = align64(op, DOUBLE, left, right, (u64)op.negate_product << 63, 0, first_long(c));
    return double_result(op, sum, 2 * (block_bits('d') - 1), t, c);
}

/* The sums are integers: most GPUs are slow with doubles. */
template <int precision>
LANE Multiplied matrix_unit(Operation op, int space, const Row *matrix, Unpacked *rows, Words own,
                            Words c) {
    const Format f = precision == 'd' ? DOUBLE : precision == 'h' ? HALF : SINGLE;
    const int words = precision == 'f' ? PES : 2 * PES;
    op.precision = precision; /* now a constant */
    if (rows->space != space || rows->precision != precision)
        unpack<precision>(matrix, rows), rows->space = space;
    i32 common = 0;
    UNROLLED (k, block_share(precision))
        common = greatest32(common, field_of(precision, get_lane(f, k, own)));
    common = greatest_in_mab(common);
    bool malformed = multiplies(op, own_pe()) && rows->malformed, has_extended = rows->has_extended;
    UNROLLED (k, block_share(precision)) {
        malformed |= is_stray(precision, get_lane(f, k, own), common);
        has_extended |= f == HALF && is_extended(get_lane(f, k, own));
    }
    if (f == DOUBLE)
        return {doubles_product(op, matrix, rows->fields[0], common, own, c), malformed};

    i32 x[words];
    UNROLLED (k, words) x[k] = from_pe(mantissas_of(precision, own.w[k / PES]), k % PES);
    Words z = {}, extended = {};
    if (f == HALF && __any_sync(~0u, has_extended)) extended = extended_sums(matrix, own);
    UNROLLED (lane, lane_count(precision)) {
        i64 singles = 0;
        i32 halves = extended.w[lane];
        UNROLLED (k, words) {
            i32 a = rows->mantissas[lane][k], b = x[k];
            if (f == HALF) halves += (a >> 16) * (b >> 16) + (i16)a * (i16)b;
            else singles += (i64)a * b;
            if (precision == 'f') singles -= signed_as32(f, a ^ b, shortfall32(abs(a), abs(b)));
        }
        double scale = power_of_two(2 * (fraction_bits(SINGLE) - block_bits(precision)));
        double sum = f == HALF ? 0 : (double)singles * scale;
        put_sum<f>(op, matrix_product(op, sum, (float)halves, rows->fields[lane], common), lane, c,
                   &z);
    }
    return {z, malformed};
}

__device__ __noinline__ Multiplied wide_product(const Operation *op, int space, const Row *matrix,
                                                Unpacked *rows, Words x, Words c) {
    if (op->precision == 'f') return matrix_unit<'f'>(*op, space, matrix, rows, x, c);
    return matrix_unit<'d'>(*op, space, matrix, rows, x, c);
}

/* A call would wait for the addend to arrive from memory, so the common precisions are inlined. */
LANE Multiplied multiplied(const Operation *op, int space, const Row *matrix, Unpacked *rows,
                           Words x, Words c) {
    if (op->precision == 'g') return matrix_unit<'g'>(*op, space, matrix, rows, x, c);
    if (op->precision == 'h') return matrix_unit<'h'>(*op, space, matrix, rows, x, c);
    return wide_product(op, space, matrix, rows, x, c);
}
