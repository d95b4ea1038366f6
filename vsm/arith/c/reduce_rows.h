/* One node of the reduction network, over a run of words. A long word is two adjacent ones. */

enum { RUN = 16 }; /* the words that go through a node together */

INLINE u64 long_word(const u32 *words, int i) { return joined(words[2 * i], words[2 * i + 1]); }

/* fadd of `most` inputs, of which those from `count` on are zero. */
INLINE void sum_run(Format f, Format out, int most, int count, const u32 *inputs, ptrdiff_t stride,
                    u32 *z) {
    const u32 *x[8];
    UNROLLED (k, most) x[k] = k < count ? inputs + k * stride : ZEROS;
    if (f == DOUBLE) {
        u64 elements[8][RUN / 2], result[RUN / 2];
        UNROLLED (k, most)
            EACH (i, RUN / 2) elements[k][i] = long_word(x[k], i);
        EACH (i, RUN / 2) {
            Peak64 peak = {0, 0};
            i64 total = 0;
            UNROLLED (k, most) peak = peak_with64(f, peak, elements[k][i]);
            UNROLLED (k, most) total += sum_term64(f, peak, elements[k][i]);
            result[i] = sum_result64(f, out, peak, total);
        }
        EACH (i, RUN / 2) z[2 * i] = (u32)(result[i] >> 32), z[2 * i + 1] = (u32)result[i];
        return;
    }
    for (int lane = 0; lane < SINGLE / f; lane++)
        EACH (i, RUN) {
            Peak32 peak = {0, 0};
            i32 total = 0;
            UNROLLED (k, most) peak = peak_with32(f, peak, lane_of(f, lane, x[k][i]));
            UNROLLED (k, most) total += sum_term32(f, peak, lane_of(f, lane, x[k][i]));
            u32 result = sum_result32(f, out, peak, total);
            z[i] = f == HALF ? paired(z[i], result) : result;
        }
}

/* Any other node. */
INLINE void exact_run(int function, Format f, int count, const u32 *inputs, ptrdiff_t stride,
                      u32 *z) {
    if (f == DOUBLE) {
        u64 result[RUN / 2];
        EACH (i, RUN / 2) result[i] = reduce_first64(function, long_word(inputs, i));
        for (int k = 1; k < count; k++)
            EACH (i, RUN / 2)
                result[i] =
                    reduce_next64(function, f, result[i], long_word(inputs + k * stride, i));
        EACH (i, RUN / 2) z[2 * i] = (u32)(result[i] >> 32), z[2 * i + 1] = (u32)result[i];
        return;
    }
    for (int lane = 0; lane < SINGLE / f; lane++) {
        u32 result[RUN];
        EACH (i, RUN) result[i] = reduce_first32(function, lane_of(f, lane, inputs[i]));
        for (int k = 1; k < count; k++)
            EACH (i, RUN)
                result[i] =
                    reduce_next32(function, f, result[i], lane_of(f, lane, inputs[k * stride + i]));
        EACH (i, RUN) z[i] = f == HALF ? paired(z[i], result[i]) : result[i];
    }
}

INLINE void node(int function, Format f, Format result, int count, const u32 *inputs,
                 ptrdiff_t stride, int words, u32 *out) {
    for (int word = 0; word < words; word += RUN)
        if (function != REDUCE_fadd)
            exact_run(function, f, count, inputs + word, stride, out + word);
        else if (count <= 4) sum_run(f, result, 4, count, inputs + word, stride, out + word);
        else sum_run(f, result, 8, count, inputs + word, stride, out + word);
}

INLINE void node_by_width(int function, Format f, bool to_half, int count, const u32 *inputs,
                          ptrdiff_t stride, int words, u32 *out) {
    if (function == REDUCE_band || function == REDUCE_bor) f = SINGLE;
    if (f == DOUBLE) node(function, DOUBLE, DOUBLE, count, inputs, stride, words, out);
    else if (f == HALF) node(function, HALF, HALF, count, inputs, stride, words, out);
    else if (function == REDUCE_fadd && to_half)
        node(function, SINGLE, HALF, count, inputs, stride, words, out);
    else node(function, SINGLE, SINGLE, count, inputs, stride, words, out);
}

/* Reduces up to 8 inputs. Input k is the `words` words, a multiple of 16, from inputs + k * stride.
 * `to_half` rounds a sum of singles to a half, which goes in the low bits of its word. */
KERNEL void reduce(int function, int precision, int to_half, int count, const u32 *inputs,
                   ptrdiff_t stride, int words, u32 *out) {
    Format f = format_of(precision);
    switch (function) {
#define CASE(name)                                                                                 \
    case REDUCE_##name:                                                                            \
        node_by_width(REDUCE_##name, f, to_half, count, inputs, stride, words, out);               \
        break;
        REDUCTIONS(CASE)
#undef CASE
    }
}
