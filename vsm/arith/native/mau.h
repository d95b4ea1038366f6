/* Vector and matrix multiply-add, as in mau.py. */

typedef struct {
    int precision, rounds, negate_product, negate_addend, first, last;
    Window window;
} Operation;

INLINE int lane_count(int precision) { return precision == 'd' ? 1 : precision == 'h' ? 4 : 2; }

INLINE int result_words(Operation op) { return (op.precision == 'h' ? 4 : 2) >> op.rounds; }

/* Stores one lane of singles or halves. A half at the top of its word comes first. */
INLINE void store(Format f, int lane, const u32 *z, int n, const Bus *out, int cycle,
                  ptrdiff_t pe) {
    u32 *word = at(out, cycle, word_of(f, lane), pe);
    u32 kept = f.fraction == 9 && lane % 2 ? 0xffff0000 : 0;
    for (int i = 0; i < n; i++) word[i] = (word[i] & kept) | z[i] << shift_of(f, lane);
}

INLINE void store_wide(int rounds, const u64 *z, int n, const Bus *out, int cycle, ptrdiff_t pe) {
    u32 *high = at(out, cycle, 0, pe), *low = at(out, cycle, 1, pe);
    for (int i = 0; i < n; i++) low[i] = (u32)z[i];
    for (int i = 0; i < n; i++) high[i] = (u32)(z[i] >> (rounds ? 0 : 32));
}

INLINE void vector_tile(Format f, Format result, Operation op, const Bus *a, const Bus *b,
                        const Bus *c, const Bus *out, int cycle, ptrdiff_t pe, int n) {
    u32 hidden = 1u << f.fraction, low_bits = f.fraction == 23 ? 31 : 0, z[TILE];
    Products p;
    for (int lane = 0; lane < lane_count(op.precision); lane++) {
        const u32 *as = input(a, cycle, word_of(f, lane), pe);
        const u32 *bs = input(b, cycle, word_of(f, lane), pe), *cs = input(c, cycle, lane, pe);
        int shift = shift_of(f, lane);
        for (int i = 0; i < n; i++) {
            u32 x = as[i] >> shift, y = bs[i] >> shift,
                addend = cs[i] ^ (u32)op.negate_addend << 31;
            i32 ex = x >> f.fraction & top(f), ey = y >> f.fraction & top(f);
            i32 live = when(least(ex, ey) != 0), low = (x & low_bits) * (y & low_bits);
            u32 sign = ((x ^ y) >> sign_bit(f) ^ op.negate_product) & 1;
            i32 left = (x & (hidden - 1)) | hidden, right = (y & (hidden - 1)) | hidden;
            i32 missing = low - (256 & when(low != 0)), flip = -(i32)sign;
            double product = (double)((left ^ flip) - flip) * right - ((missing ^ flip) - flip);
            u32 endless = infinity(result, sign & when(addend >> 23 != 255)); /* +inf wins */
            p.value[i] = product * power_of_two(-2 * f.fraction);
            p.scale[i] = ex + ey - 2 * bias(f), p.live[i] = live;
            p.endless[i] = endless & live & when(greatest(ex, ey) == top(f));
        }
        accumulate(result, op.window, &p, cs, op.negate_addend, n, z);
        store(result, lane, z, n, out, cycle, pe);
    }
}

INLINE u64 infinity_wide(int rounds, u32 sign) {
    return rounds ? infinity(SINGLE, sign) : (u64)(sign << 11 | 0x7ff) << 52;
}

INLINE void vector_tile_wide(int rounds, Operation op, const Bus *a, const Bus *b, const Bus *c,
                             const Bus *out, int cycle, ptrdiff_t pe, int n) {
    const u32 *a0 = input(a, cycle, 0, pe), *a1 = input(a, cycle, 1, pe);
    const u32 *b0 = input(b, cycle, 0, pe), *b1 = input(b, cycle, 1, pe);
    const u32 *c0 = input(c, cycle, 0, pe), *c1 = input(c, cycle, 1, pe);
    ptrdiff_t mabs = out->pes / PES;
    i32 first = (i32)(op.first * mabs - pe), last = (i32)(op.last * mabs - pe);
    u64 z[TILE];
    for (int i = 0; i < n; i++) {
        i32 ex = a0[i] >> 20 & 0x7ff, ey = b0[i] >> 20 & 0x7ff;
        i32 live = when(least(ex, ey) != 0) & when(i >= first) & when(i < last);
        u32 sign = (a0[i] ^ b0[i]) >> 31 ^ op.negate_product;
        u32 high = c0[i] ^ (u32)op.negate_addend << 31;
        Wide product = wide_product((a0[i] & 0xfffff) | 0x100000, a1[i],
                                    (b0[i] & 0xfffff) | 0x100000, b1[i], -(i64)sign);
        u64 sum = accumulate_wide(rounds, op.window, product, 104, ex + ey - 2046, live,
                                  (u64)high << 32 | c1[i]);
        u64 endless = infinity_wide(rounds, sign & when(high >> 20 != 0x7ff));
        z[i] = pick64(live & when(greatest(ex, ey) == 0x7ff), endless, sum);
    }
    store_wide(rounds, z, n, out, cycle, pe);
}

KERNEL void vector_fma(Operation op, const Bus *a, const Bus *b, const Bus *c, const Bus *out) {
    for (int cycle = 0; cycle < out->cycles; cycle++)
        for (ptrdiff_t pe = 0; pe < out->pes; pe += TILE) {
#define TILE_OF op, a, b, c, out, cycle, pe, tile_size(out->pes - pe)
            /* Each call has constant formats, and so becomes a loop of its own. */
            switch (op.precision * 2 + op.rounds) {
            case 'd' * 2: vector_tile_wide(0, TILE_OF); break;
            case 'd' * 2 + 1: vector_tile_wide(1, TILE_OF); break;
            case 'f' * 2: vector_tile(SINGLE, SINGLE, TILE_OF); break;
            case 'f' * 2 + 1: vector_tile(SINGLE, HALF, TILE_OF); break;
            case 'h' * 2: vector_tile(HALF, SINGLE, TILE_OF); break;
            default: vector_tile(HALF, HALF, TILE_OF);
            }
#undef TILE_OF
        }
    clear_from(out, result_words(op));
}

/* One block float in each MAB of a tile. */
typedef struct {
    u32 high[16][TILE], low[4][TILE]; /* the elements' bits; `low` for doubles only */
    float half[16][TILE];             /* their signed mantissas; 0 for an extended half */
    double single[8][TILE];
    i32 exponent[TILE], malformed[TILE];
    int extended_count;
    uint16_t extended[16 * TILE]; /* element * TILE + MAB */
} Blocks;

INLINE int block_size(int precision) { return precision == 'f' ? 4 : PES * lane_count(precision); }

INLINE void load_blocks(int precision, const Bus *bus, int row, ptrdiff_t mab, int n, Blocks *to) {
    Format f = precision == 'h' ? HALF : precision == 'd' ? (Format){11, 20} : SINGLE;
    int share = block_size(precision) / PES, drop = precision == 'g' ? 5 : 0;
    i32 highest[TILE], lowest[TILE], extended[TILE], any_extended = 0;
    for (int i = 0; i < n; i++) highest[i] = extended[i] = 0, lowest[i] = top(f);
    for (int k = 0; k < PES * share; k++) {
        ptrdiff_t pe = k / share * (bus->pes / PES) + mab;
        const u32 *words = input(bus, row, word_of(f, k % share), pe);
        if (precision == 'd') memcpy(to->low[k], input(bus, row, 1, pe), n * sizeof(u32));
        for (int i = 0; i < n; i++) {
            u32 bits = words[i] >> shift_of(f, k);
            i32 field = bits >> f.fraction & top(f), small = when(precision == 'h' && field == 0);
            i32 mantissa = (bits & ((1 << f.fraction) - 1)) >> drop;
            highest[i] = greatest(highest[i], field);
            lowest[i] = least(lowest[i], field | (top(f) & small));
            extended[i] |= 1 << k & small & when(mantissa != 0);
            i32 flip = -(i32)(bits >> sign_bit(f) & 1), value = ((mantissa & ~small) ^ flip) - flip;
            if (precision != 'g') to->high[k][i] = bits;
            if (precision == 'h') to->half[k][i] = (float)value;
            else if (precision != 'd') to->single[k][i] = value;
        }
    }
    for (int i = 0; i < n; i++) {
        to->exponent[i] = highest[i];
        to->malformed[i] = lowest[i] < highest[i];
        any_extended |= extended[i];
    }
    to->extended_count = 0;
    for (int i = 0; i < n && any_extended; i++)
        for (u32 left = extended[i]; left; left &= left - 1) {
            float lowest_bit = (float)(i32)(left & (0 - left));
            int k = (bits_of_float(lowest_bit) >> 23) - 127;
            to->extended[to->extended_count++] = (uint16_t)(k * TILE + i);
        }
}

INLINE void dot(int precision, const Blocks *a, const Blocks *x, int n, double *restrict sum) {
    for (int i = 0; i < n; i++) {
        float halves = 0; /* sixteen products of 18 bits fit */
        double singles = 0;
        i32 missing = 0; /* what the multiplier leaves out */
        for (int k = 0; k < block_size(precision); k++) {
            if (precision == 'h') halves += a->half[k][i] * x->half[k][i];
            else singles += a->single[k][i] * x->single[k][i];
            if (precision != 'f') continue;
            u32 left = a->high[k][i], right = x->high[k][i];
            i32 low = (left & 31) * (right & 31), flip = -(i32)((left ^ right) >> 31);
            missing += ((low - (256 & when(low != 0))) ^ flip) - flip;
        }
        sum[i] = precision == 'h' ? halves : singles - missing;
    }
}

/* Adds the products of the extended halves of `a`, each rounded by itself. Those whose other
 * factor is extended too count only if `both` is set, so that they count once. */
INLINE void add_extended(const uint8_t *round_up, const Blocks *a, const Blocks *x, int both,
                         double *sum) {
    for (int entry = 0; entry < a->extended_count; entry++) {
        int k = a->extended[entry] / TILE, i = a->extended[entry] % TILE;
        u32 left = a->high[k][i], right = x->high[k][i], p = left & 511, q = right & 511;
        i32 count = 1 + !(right & 0x7e00), flip = -(i32)((left ^ right) >> 15 & 1);
        i32 product = (p * q >> 6 * count) + round_up[(count * 512 + p) * 512 + q];
        sum[i] += ((product ^ flip) - flip) & when(both || count == 1);
    }
}

INLINE void finish_row(Format result, Operation op, const Blocks *a, const Blocks *x, i32 active,
                       Products *p, const u32 *cs, int n, u32 *z) {
    Format f = op.precision == 'h' ? HALF : SINGLE;
    int point = op.precision == 'h' ? 16 : op.precision == 'g' ? 34 : 44;
    double unit = power_of_two(-point) * (op.negate_product ? -1 : 1);
    for (int i = 0; i < n; i++) {
        i32 ea = a->exponent[i], ex = x->exponent[i], live = active & when(least(ea, ex) != 0);
        p->value[i] *= unit, p->scale[i] = ea + ex - 2 * bias(f), p->live[i] = live;
        p->endless[i] = infinity(result, 0) & live & when(greatest(ea, ex) == top(f));
    }
    accumulate(result, op.window, p, cs, op.negate_addend, n, z);
}

INLINE void row_wide(int rounds, Operation op, const Blocks *a, const Blocks *x, i32 active,
                     const u32 *c0, const u32 *c1, int n, u64 *restrict z) {
    i64 hi[TILE] = {0}, lo[TILE] = {0};
    for (int i = 0; i < (n & active); i++)
        for (int k = 0; k < PES; k++) {
            u32 left = a->high[k][i], right = x->high[k][i];
            Wide product = wide_product(left & 0xfffff, a->low[k][i], right & 0xfffff, x->low[k][i],
                                        -(i64)((left ^ right) >> 31 ^ op.negate_product));
            hi[i] += product.hi, lo[i] += product.lo;
        }
    for (int i = 0; i < n; i++) {
        i32 ea = a->exponent[i], ex = x->exponent[i], live = active & when(least(ea, ex) != 0);
        u64 c = (u64)(c0[i] ^ (u32)op.negate_addend << 31) << 32 | c1[i];
        u64 total =
            accumulate_wide(rounds, op.window, (Wide){hi[i], lo[i]}, 102, ea + ex - 2046, live, c);
        z[i] = pick64(live & when(greatest(ea, ex) == 0x7ff), infinity_wide(rounds, 0), total);
    }
}

enum { MALFORMED = 1, NEEDS_TABLE = 2 };

/* Returns MALFORMED or 0. Without `round_up`, it gives up with NEEDS_TABLE at an extended half. */
INLINE int multiply(int precision, Operation op, const Bus *matrix, const Bus *x, const Bus *c,
                    const Bus *out, const Bus *malformed, const uint8_t *round_up) {
    Blocks vectors[CYCLES], a;
    op.precision = precision;
    ptrdiff_t mabs = out->pes / PES;
    int count = lane_count(op.precision), found = 0;
    for (ptrdiff_t mab = 0; mab < mabs; mab += TILE) {
        int n = tile_size(mabs - mab);
        i32 bad_rows[TILE] = {0};
        for (int cycle = 0; cycle < CYCLES; cycle++)
            load_blocks(op.precision, x, cycle, mab, n, &vectors[cycle]);
        for (int row = 0; row < PES * count; row++) {
            int lane = row % count;
            ptrdiff_t pe = row / count * mabs + mab;
            i32 active = when(row / count >= op.first && row / count < op.last);
            load_blocks(op.precision, matrix, row, mab, n, &a);
            for (int i = 0; i < n; i++) bad_rows[i] |= a.malformed[i] & active;
            for (int cycle = 0; cycle < CYCLES; cycle++) {
                const Blocks *v = &vectors[cycle];
                const u32 *cs = input(c, cycle, lane, pe);
                Products p;
                u64 wide[TILE];
                u32 z[TILE];
                if (op.precision == 'd') {
                    if (op.rounds)
                        row_wide(1, op, &a, v, active, cs, input(c, cycle, 1, pe), n, wide);
                    else row_wide(0, op, &a, v, active, cs, input(c, cycle, 1, pe), n, wide);
                    store_wide(op.rounds, wide, n, out, cycle, pe);
                    continue;
                }
                dot(op.precision, &a, v, n, p.value);
                if (op.precision == 'h' && a.extended_count + v->extended_count) {
                    if (!round_up) return NEEDS_TABLE;
                    add_extended(round_up, &a, v, 1, p.value);
                    add_extended(round_up, v, &a, 0, p.value);
                }
                if (op.rounds) finish_row(HALF, op, &a, v, active, &p, cs, n, z);
                else finish_row(SINGLE, op, &a, v, active, &p, cs, n, z);
                store(op.rounds ? HALF : SINGLE, lane, z, n, out, cycle, pe);
            }
        }
        for (int cycle = 0; cycle < CYCLES; cycle++) {
            u32 *marks = at(malformed, cycle, 0, mab);
            for (int i = 0; i < n; i++)
                found |= marks[i] = vectors[cycle].malformed[i] | bad_rows[i] << 1;
        }
    }
    clear_from(out, result_words(op));
    return found ? MALFORMED : 0;
}

KERNEL int matrix_fma(Operation op, const Bus *matrix, const Bus *x, const Bus *c, const Bus *out,
                      const Bus *malformed, const uint8_t *round_up) {
#define ARGUMENTS op, matrix, x, c, out, malformed, round_up
    switch (op.precision) {
    case 'd': return multiply('d', ARGUMENTS);
    case 'f': return multiply('f', ARGUMENTS);
    case 'g': return multiply('g', ARGUMENTS);
    default: return multiply('h', ARGUMENTS);
    }
#undef ARGUMENTS
}
