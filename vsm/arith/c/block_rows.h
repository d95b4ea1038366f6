/* Conversion to block floats. The vectors here run over the MABs. */

/* One block of halves or singles in each of the first `mabs` MABs, made of `count` words of each
 * PE. The greatest element needs the greatest exponent. */
INLINE void block_of_words(Format f, int spare, bool extended, int mabs, int count,
                           const u32 *const words[2], Row *out) {
    EACH (i, mabs) {
        i32 greatest = 0;
        UNROLLED (k, count * PES)
            UNROLLED (lane, SINGLE / f) {
                u32 element = lane_of(f, lane, words[k / PES][k % PES * MABS + i]);
                greatest = greatest32(greatest, (i32)magnitude32(f, element));
            }
        i32 common = needed_field32(f, spare, (u32)greatest);
        UNROLLED (k, count * PES) {
            u32 word = words[k / PES][k % PES * MABS + i];
            u32 z = to_block32(f, spare, extended, common, lane_of(f, 0, word));
            if (f == HALF) z = paired(z, to_block32(f, spare, extended, common, word & 0xffff));
            out[k / PES][k % PES * MABS + i] = z;
        }
    }
}

/* Where all MABs are alike, the four cycles go through one vector in their place. */
INLINE void block_of_alike(Format f, int spare, bool extended, const Bus *x, Result out) {
    _Alignas(64) Row given[2], found[2];
    const u32 *const words[] = {given[0], given[1]};
    UNROLLED (k, 2 * PES)
        UNROLLED (cycle, CYCLES)
            given[k / PES][k % PES * MABS + cycle] = x->cycle[cycle][k / PES][k % PES * MABS];
    block_of_words(f, spare, extended, CYCLES, 2, words, found);
    for (int cycle = 0; cycle < CYCLES; cycle++)
        UNROLLED (k, 2 * PES) {
            u32 word = found[k / PES][k % PES * MABS + cycle];
            EACH (i, MABS) out[cycle][k / PES][k % PES * MABS + i] = word;
        }
}

INLINE void blocks_of_words(Format f, int spare, bool extended, int count, int words, const Bus *x,
                            Result out) {
    if (count == 2 && words == 2 && is_alike(x, 2)) {
        block_of_alike(f, spare, extended, x, out);
        return;
    }
    for (int cycle = 0; cycle < CYCLES; cycle++)
        for (int first = 0; first < words; first += count) {
            const u32 *const given[] = {word_of(x, cycle, first), word_of(x, cycle, first + 1)};
            block_of_words(f, spare, extended, MABS, count, given, out[cycle] + first);
        }
}

INLINE void block_of_doubles(int spare, const u32 *high, const u32 *low, Row *out) {
    i64 common[MABS] = {0};
    for (int column = 0; column < COLUMNS; column += MABS)
        EACH (i, MABS) {
            u64 element = joined(high[column + i], low[column + i]);
            common[i] = greatest64(common[i], needed_field64(DOUBLE, spare, element));
        }
    for (int column = 0; column < COLUMNS; column += MABS)
        EACH (i, MABS) {
            u64 z = to_block64(DOUBLE, spare, false, common[i],
                               joined(high[column + i], low[column + i]));
            out[0][column + i] = (u32)(z >> 32), out[1][column + i] = (u32)z;
        }
}

/* Gives the elements of each MAB a common exponent. Only halves can be `extended`. */
KERNEL int to_blocks(int precision, int keep, int extended, const Bus *x, Result out) {
    Format f = format_of(precision);
    int spare = fraction_bits(f) - least32(greatest32(keep, 1), fraction_bits(f));
    int words = f == HALF && x->words > 2 ? 4 : 2; /* zeros give zeros */
    if (precision == 'f') blocks_of_words(SINGLE, spare, false, 1, 2, x, out);
    else if (f == SINGLE) blocks_of_words(SINGLE, spare, false, 2, 2, x, out);
    else if (f == HALF && extended) blocks_of_words(HALF, spare, true, 2, words, x, out);
    else if (f == HALF) blocks_of_words(HALF, spare, false, 2, words, x, out);
    else
        for (int cycle = 0; cycle < CYCLES; cycle++)
            block_of_doubles(spare, word_of(x, cycle, 0), word_of(x, cycle, 1), out[cycle]);
    return words;
}
