/* The ALU. */

INLINE void alu_long_word(int function, Kind kind, const Bus *x, const Bus *y, Result out) {
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *x0 = word_of(x, cycle, 0), *x1 = word_of(x, cycle, 1);
        const u32 *y0 = word_of(y, cycle, 0), *y1 = word_of(y, cycle, 1);
        EACH (i, COLUMNS) {
            u64 z = alu_lane64(function, kind, joined(x0[i], x1[i]), joined(y0[i], y1[i]));
            out[cycle][0][i] = (u32)(z >> 32), out[cycle][1][i] = (u32)z;
        }
    }
}

INLINE void alu_words(int function, Kind kind, const Bus *x, const Bus *y, Result out) {
    for (int row = 0; row < 2 * CYCLES; row++) {
        const u32 *a = word_of(x, row / 2, row % 2), *b = word_of(y, row / 2, row % 2);
        u32 *z = out[row / 2][row % 2];
        EACH (i, COLUMNS) {
            if (kind.f == SINGLE) z[i] = alu_lane32(function, kind, a[i], b[i]);
            else
                z[i] = paired(alu_lane32(function, kind, a[i] >> 16, b[i] >> 16),
                              alu_lane32(function, kind, a[i] & 0xffff, b[i] & 0xffff));
        }
    }
}

INLINE void alu_by_width(int function, Kind kind, const Bus *x, const Bus *y, Result out) {
    bool bitwise = function == ALU_not || function == ALU_and || function == ALU_or
                   || function == ALU_xor || function == ALU_passa;
    if (bitwise || kind.f == SINGLE) kind.f = SINGLE, alu_words(function, kind, x, y, out);
    else if (kind.f == HALF) kind.f = HALF, alu_words(function, kind, x, y, out);
    else kind.f = DOUBLE, alu_long_word(function, kind, x, y, out);
}

INLINE void alu_by_kind(int function, Kind kind, const Bus *x, const Bus *y, Result out) {
    bool compares = function == ALU_max || function == ALU_min;
    if (compares && kind.is_float) kind.is_float = true, alu_by_width(function, kind, x, y, out);
    else kind.is_float = false, alu_by_width(function, kind, x, y, out);
}

/* An operation on the first long word. The second long word of x passes through. */
KERNEL int alu(int function, int precision, int is_unsigned, const Bus *x, const Bus *y,
               Result out) {
    Kind kind = {format_of(precision), is_float(precision), is_unsigned != 0};
    switch (function) {
#define CASE(name)                                                                                 \
    case ALU_##name: alu_by_kind(ALU_##name, kind, x, y, out); break;
        ALU_FUNCTIONS(CASE)
#undef CASE
    default: return 0;
    }
    for (int word = 2; word < x->words; word++)
        for (int cycle = 0; cycle < CYCLES; cycle++)
            EACH (i, COLUMNS) out[cycle][word][i] = x->cycle[cycle][word][i];
    return greatest32(x->words, 2);
}

INLINE void flag_rows(int flag, Kind kind, const Bus *x, const Bus *y, const Bus *z, Row *flags) {
    Format f = kind.f;
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const u32 *xs[] = {word_of(x, cycle, 0), word_of(x, cycle, 1)};
        const u32 *ys[] = {word_of(y, cycle, 0), word_of(y, cycle, 1)};
        const u32 *zs[] = {word_of(z, cycle, 0), word_of(z, cycle, 1)};
        EACH (i, COLUMNS) {
            u32 bits = 0;
            UNROLLED (lane, DOUBLE / f) {
                int w = word_index(f, lane);
                bool set =
                    f == DOUBLE
                        ? flag_lane64(flag, kind, joined(xs[0][i], xs[1][i]),
                                      joined(ys[0][i], ys[1][i]), joined(zs[0][i], zs[1][i]))
                        : flag_lane32(flag, kind, lane_of(f, lane, xs[w][i]),
                                      lane_of(f, lane, ys[w][i]), lane_of(f, lane, zs[w][i]));
                bits |= pick32(set, flag_bits(f, lane), 0);
            }
            flags[cycle][i] = bits;
        }
    }
}

INLINE void flags_by_width(int flag, Kind kind, const Bus *x, const Bus *y, const Bus *z,
                           Row *flags) {
    if (kind.f == SINGLE) kind.f = SINGLE, flag_rows(flag, kind, x, y, z, flags);
    else if (kind.f == HALF) kind.f = HALF, flag_rows(flag, kind, x, y, z, flags);
    else kind.f = DOUBLE, flag_rows(flag, kind, x, y, z, flags);
}

KERNEL void alu_flags(int flag, int precision, int is_unsigned, const Bus *x, const Bus *y,
                      const Bus *z, Row flags[CYCLES]) {
    Kind kind = {format_of(precision), is_float(precision), is_unsigned != 0};
    switch (flag) {
#define CASE(name)                                                                                 \
    case FLAG_##name: flags_by_width(FLAG_##name, kind, x, y, z, flags); break;
        ALU_FLAGS(CASE)
#undef CASE
    default: memset(flags, 0, CYCLES * sizeof(Row));
    }
}
