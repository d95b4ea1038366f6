/* What happens to a bus between the units: conversions, transposed reads and masked writes. */

/* The `r` and `e` suffixes: four singles to halves, `lanes` halves to singles, or one single to a
 * double. */
KERNEL int convert(int from_bits, int to_bits, int lanes, int keeps, const Bus *x, Result out) {
    int words = from_bits == HALF && lanes > 2 ? 4 : 2;
    for (int cycle = 0; cycle < CYCLES; cycle++)
        for (int pair = 0; pair < words / 2; pair++) {
            const u32 *a = word_of(x, cycle, pair);
            u32 *first = out[cycle][2 * pair], *second = out[cycle][2 * pair + 1];
            if (from_bits == HALF) {
                EACH (i, COLUMNS) {
                    first[i] = widen32(keeps, lane_of(HALF, 0, a[i]));
                    second[i] = widen32(keeps, lane_of(HALF, 1, a[i]));
                }
            } else if (to_bits == DOUBLE) {
                EACH (i, COLUMNS) {
                    u64 z = widen64(keeps, a[i]);
                    first[i] = (u32)(z >> 32), second[i] = (u32)z;
                }
            } else {
                const u32 *b = word_of(x, cycle, 1), *c = word_of(x, cycle, 2),
                          *d = word_of(x, cycle, 3);
                EACH (i, COLUMNS) {
                    first[i] = paired(narrow(a[i]), narrow(b[i]));
                    second[i] = paired(narrow(c[i]), narrow(d[i]));
                }
            }
        }
    return words;
}

INLINE const Row *logical_row(int precision, const Row *matrix, int row) {
    return matrix + row_address(precision, row);
}

/* `mread`: each PE gets its rows' elements of one column in each cycle, or of two for halves. */
KERNEL int transpose(int precision, const Row *matrix, const int32_t *columns, Result out) {
    Format f = format_of(precision);
    int count = lane_count(precision), lines = f == HALF ? 2 : 1;
    for (int line = 0; line < CYCLES * lines; line++) {
        int column = columns[line] & (PES * count - 1), lane = column % count;
        int source = column / count * MABS;
        Row *z = out[line / lines] + 2 * (line % lines);
        for (int pe = 0; pe < PES; pe++)
            for (int word = 0; word < 2; word++) {
                const Row *row = logical_row(precision, matrix, pe * count + word * count / 2);
                const u32 *a = row[f == DOUBLE ? word : word_index(f, lane)] + source;
                u32 *to = z[word] + pe * MABS;
                if (f == HALF) {
                    const u32 *b = logical_row('h', row, 1)[word_index(f, lane)] + source;
                    EACH (i, MABS) to[i] = paired(lane_of(f, lane, a[i]), lane_of(f, lane, b[i]));
                } else {
                    EACH (i, MABS) to[i] = a[i];
                }
            }
    }
    return 2 * lines;
}

/* Writes one cycle of `fresh` to `target` under a mask. */
KERNEL void blend(const uint8_t selectors[8], const Row flags, const Row *fresh, Row *target,
                  int words) {
    for (int word = 0; word < words; word++) {
        u32 upper = selectors[2 * word], lower = selectors[2 * word + 1], *old = target[word];
        EACH (i, COLUMNS)
            old[i] ^= (old[i] ^ fresh[word][i]) & enabled_bits(upper, lower, flags[i]);
    }
}
