/* The integer kernels: block floats (blocks.py), the first levels of ffadd (reductions.py) and
 * masked writes (masks.py). */

/* One block of halves or singles in each MAB of a tile: lanes `first` on, `share` from each PE. */
INLINE void block_tile(Format f, int first, int share, int keep, int extended, const Bus *x,
                       const Bus *out, int cycle, ptrdiff_t mab, int n) {
    int spare = f.fraction - keep, raised = f.fraction == 9 ? spare : 0, cleared = spare - raised;
    u32 hidden = 1u << f.fraction, elements[16][TILE], z[TILE];
    i32 common[TILE] = {0}, extends = when(extended);
    for (int k = 0; k < PES * share; k++) {
        int lane = first + k % share, shift = shift_of(f, lane);
        const u32 *words = input(x, cycle, word_of(f, lane), k / share * (x->pes / PES) + mab);
        for (int i = 0; i < n; i++) {
            u32 bits = elements[k][i] = words[i] >> shift;
            i32 field = bits >> f.fraction & top(f);
            i32 carries = ((bits & (hidden - 1)) + (1 << spare)) >> f.fraction;
            common[i] = greatest(common[i], (field + carries + raised) & when(field != 0));
        }
    }
    for (int k = 0; k < PES * share; k++) {
        for (int i = 0; i < n; i++) {
            u32 bits = elements[k][i], fraction = bits & (hidden - 1);
            i32 field = bits >> f.fraction & top(f), gap = common[i] - field;
            i32 carries = (fraction + (1 << spare)) >> f.fraction,
                finite = when(common[i] < top(f));
            i32 tiny = extends & when(gap - carries >= 6 + spare);
            i32 shift = greatest(least(gap + 1 + cleared - (6 & tiny), f.fraction + 2), 1);
            u32 mantissa =
                round_shift(fraction | hidden, shift) << cleared & when(field != 0) & finite;
            i32 blank = extends & finite & (tiny | when(mantissa == 0));
            z[i] = (bits & 1u << sign_bit(f)) | (least(common[i], top(f)) & ~blank) << f.fraction
                   | mantissa;
        }
        store(f, first + k % share, z, n, out, cycle, k / share * (x->pes / PES) + mab);
    }
}

INLINE void block_tile_wide(const Bus *x, const Bus *out, int cycle, ptrdiff_t mab, int n) {
    u64 hidden = 1ull << 52, elements[PES][TILE], z[TILE];
    i32 common[TILE] = {0};
    for (int k = 0; k < PES; k++) {
        ptrdiff_t pe = k * (x->pes / PES) + mab;
        const u32 *high = input(x, cycle, 0, pe), *low = input(x, cycle, 1, pe);
        for (int i = 0; i < n; i++) {
            i32 field = high[i] >> 20 & 0x7ff, carries = ((high[i] | 0xfff00000) & low[i]) == ~0u;
            elements[k][i] = (u64)high[i] << 32 | low[i];
            common[i] = greatest(common[i], (field + carries) & when(field != 0));
        }
    }
    for (int k = 0; k < PES; k++) {
        for (int i = 0; i < n; i++) {
            u64 bits = elements[k][i];
            i32 field = bits >> 52 & 0x7ff, kept = when(field != 0) & when(common[i] < 0x7ff);
            /* Adding 2^52 rounds the scaled significand to an integer, to nearest even. */
            double scaled =
                double_of((bits & (hidden - 1)) | (u64)(1074 - least(common[i] - field, 54)) << 52);
            u64 mantissa = (bits_of(scaled + 0x1p52) - bits_of(0x1p52)) & (i64)kept;
            z[i] = (bits & 1ull << 63) | (u64)least(common[i], 0x7ff) << 52 | mantissa;
        }
        store_wide(0, z, n, out, cycle, k * (x->pes / PES) + mab);
    }
}

KERNEL void to_blocks(int precision, int keep, int extended, const Bus *x, const Bus *out) {
    ptrdiff_t mabs = out->pes / PES;
    for (int cycle = 0; cycle < out->cycles; cycle++)
        for (ptrdiff_t mab = 0; mab < mabs; mab += TILE) {
            int n = tile_size(mabs - mab);
            if (precision == 'd') block_tile_wide(x, out, cycle, mab, n);
            if (precision == 'g') block_tile(SINGLE, 0, 2, keep, 0, x, out, cycle, mab, n);
            for (int block = 0; block < 2 && precision == 'f'; block++)
                block_tile(SINGLE, block, 1, keep, 0, x, out, cycle, mab, n);
            for (int block = 0; block < 2 && precision == 'h'; block++)
                block_tile(HALF, 4 * block, 4, keep, extended, x, out, cycle, mab, n);
        }
    clear_from(out, precision == 'h' ? 4 : 2);
}

INLINE i32 aligned(u32 bits, i32 largest) {
    i32 field = bits >> 23 & 255, flip = -(i32)(bits >> 31);
    u32 significand = ((bits & 0x7fffff) | 0x800000) << 4 & when(field != 0);
    return ((i32)round_shift(significand, least(largest - field + 1, 30)) ^ flip) - flip;
}

/* Adds singles over each four adjacent MABs. The PE axis ends in [MAB, L1B]. */
KERNEL void add_fours(ptrdiff_t l1bs, const Bus *x, const Bus *out) {
    for (int row = 0; row < out->cycles * out->words; row++)
        for (ptrdiff_t pe = 0; pe < out->pes; pe += l1bs) {
            int cycle = row / (int)out->words, word = row % (int)out->words;
            const u32 *a = input(x, cycle, word, 4 * pe), *b = input(x, cycle, word, 4 * pe + l1bs);
            const u32 *c = input(x, cycle, word, 4 * pe + 2 * l1bs);
            const u32 *d = input(x, cycle, word, 4 * pe + 3 * l1bs);
            u32 *restrict z = at(out, cycle, word, pe);
            for (int i = 0; i < l1bs; i++) {
                i32 largest = greatest(greatest(a[i] >> 23 & 255, b[i] >> 23 & 255),
                                       greatest(c[i] >> 23 & 255, d[i] >> 23 & 255));
                i32 total = aligned(a[i], largest) + aligned(b[i], largest) + aligned(c[i], largest)
                            + aligned(d[i], largest);
                /* As signed integers, only +inf reaches the exponent field 255. */
                i32 highest = greatest(greatest(a[i], b[i]), greatest(c[i], d[i]));
                z[i] = pick(when(largest == 255), infinity(SINGLE, highest < 0x7f800000),
                            pack(SINGLE, total, largest - 127 - 26));
            }
        }
}

enum { ALWAYS = 16 };

KERNEL void blend(const uint8_t *selectors, const Bus *flags, const Bus *bus, const Bus *target) {
    for (int cycle = 0; cycle < target->cycles; cycle++)
        for (int word = 0; word < target->words; word++) {
            const u32 *set = at(flags, cycle, 0, 0), *fresh = at(bus, cycle, word, 0);
            u32 *restrict old = at(target, cycle, word, 0);
            u32 upper = selectors[2 * word], lower = selectors[2 * word + 1];
            for (ptrdiff_t i = 0; i < target->pes; i++) {
                u32 on = set[i] | ALWAYS;
                u32 enable =
                    (0xffff0000 & when((on & upper) != 0)) | (0xffff & when((on & lower) != 0));
                old[i] = pick(enable, fresh[i], old[i]);
            }
        }
}
