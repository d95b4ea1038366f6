/* The units of a PE on a GPU. A thread is one PE in one cycle, and a warp holds whole MABs.
 * All arithmetic is the lane code of arith/c; this file only hands it its lanes. */

struct Words {
    u32 w[WORDS];
};

/* Thread k of a warp is PE k / 8 of one of eight MABs. */
LANE int own_pe() { return threadIdx.x / 8 % PES; }
LANE int own_mab() { return threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8; }
LANE int own_column() { return MABS * own_pe() + own_mab(); }
LANE int own_cycle() { return threadIdx.x / COLUMNS; }

LANE u32 from_pe(u32 word, int pe) { return __shfl_sync(~0u, word, 8 * pe + threadIdx.x % 8); }
LANE i32 greatest_in_mab(i32 x) {
    x = greatest32(x, __shfl_xor_sync(~0u, x, 8));
    return greatest32(x, __shfl_xor_sync(~0u, x, 16));
}

LANE u64 first_long(Words x) { return joined(x.w[0], x.w[1]); }
LANE Words from_longs(u64 first, u64 second) {
    return {{(u32)(first >> 32), (u32)first, (u32)(second >> 32), (u32)second}};
}
LANE u32 get_lane(Format f, int lane, Words x) {
    return lane_of(f, lane, x.w[word_index(f, lane)]);
}
LANE void set_lane(Format f, int lane, Words *z, u32 value) {
    z->w[word_index(f, lane)] |= f == SINGLE ? value : (value & 0xffff) << (lane % 2 ? 0 : 16);
}

LANE Words converted(const Access *a, Words x) {
    if (a->to_bits == DOUBLE) return from_longs(widen64(a->keeps, x.w[0]), 0);
    Words z = {};
    UNROLLED (lane, 4) {
        if (a->to_bits == HALF) set_lane(HALF, lane, &z, narrow(x.w[lane]));
        else if (lane < a->converted_lanes) z.w[lane] = widen32(a->keeps, get_lane(HALF, lane, x));
    }
    return z;
}

template <Format f> LANE Words lane_wise(const Op *op, Words x, Words y, u32 *flags) {
    Kind kind = {f, is_float(op->precision), op->is_unsigned != 0};
    Words z = {{0, 0, x.w[2], x.w[3]}};
    bool raises = op->takes_flags && op->flag != NONE;
    if (f == DOUBLE) {
        u64 a = first_long(x), b = first_long(y), c = alu_lane64(op->function, kind, a, b);
        if (raises && flag_lane64(op->flag, kind, a, b, c)) *flags = flag_bits(f, 0);
        return from_longs(c, joined(x.w[2], x.w[3]));
    }
    UNROLLED (lane, DOUBLE / f) {
        u32 a = get_lane(f, lane, x), b = get_lane(f, lane, y);
        set_lane(f, lane, &z, alu_lane32(op->function, kind, a, b));
        if (raises && flag_lane32(op->flag, kind, a, b, get_lane(f, lane, z)))
            *flags |= flag_bits(f, lane);
    }
    return z;
}

/* Each PE gives `share` lanes to each of `blocks` blocks. */
template <Format f, int blocks, int share> LANE Words blocks_of(const Op *op, Words x) {
    int spare = fraction_bits(f) - op->values[0];
    Words z = {};
    if (f == DOUBLE) {
        i64 common = greatest_in_mab((i32)needed_field64(f, spare, first_long(x)));
        return from_longs(to_block64(f, spare, false, common, first_long(x)), 0);
    }
    UNROLLED (block, blocks) {
        i32 common = 0;
        UNROLLED (k, share)
            common =
                greatest32(common, needed_field32(f, spare, get_lane(f, block * share + k, x)));
        common = greatest_in_mab(common);
        UNROLLED (k, share) {
            u32 element = get_lane(f, block * share + k, x);
            set_lane(f, block * share + k, &z,
                     to_block32(f, spare, op->values[1], common, element));
        }
    }
    return z;
}

LANE Words narrowed_double(Operation op, double sum, i64 scale) {
    if (op.rounds) return {{(u32)pack64(SINGLE, sum, scale)}};
    return from_longs(pack64(DOUBLE, sum, scale), 0);
}

LANE Words double_result(Operation op, Wide product, int point, Terms64 t, Words c) {
    if (multiplies(op, own_pe())) {
        Format out = result_format('d', op.rounds);
        return narrowed_double(op, double_sum(out, product, point, t.weight, t.addend), t.scale);
    }
    u64 addend = normalised64(first_long(c) ^ (u64)op.negate_addend << 63);
    return op.rounds ? narrowed_double(op, real_of64(addend), 0) : from_longs(addend, 0);
}

template <Format f> LANE void put_sum(Operation op, Product p, int lane, Words c, Words *z) {
    if (op.rounds) set_lane(HALF, lane, z, accumulate(op, f, HALF, p, c.w[lane]));
    else z->w[lane] = accumulate(op, f, SINGLE, p, c.w[lane]);
}

template <Format f> LANE Words vector_unit(Operation op, bool has_b, Words a, Words b, Words c) {
    Words z = {};
    u64 one = (u64)bias(f) << fraction_bits(f);
    if (f == DOUBLE) {
        u64 x = first_long(a), y = has_b ? first_long(b) : one;
        u64 sign = x ^ y ^ (u64)op.negate_product << 63;
        Terms64 t = align64(op, f, field64(f, x), field64(f, y), sign, sign, first_long(c));
        Wide product = double_product(significand64(f, x), significand64(f, y));
        return double_result(op, product, 2 * fraction_bits(f), t, c);
    }
    UNROLLED (lane, DOUBLE / f) {
        u32 x = get_lane(f, lane, a), y = has_b ? get_lane(f, lane, b) : (u32)one;
        if (f == SINGLE && !has_b && !op.rounds)
            z.w[lane] = plain_sum32(x ^ (u32)op.negate_product << 31,
                                    c.w[lane] ^ (u32)op.negate_addend << 31);
        else put_sum<f>(op, vector_product(op, f, x, y), lane, c, &z);
    }
    return z;
}

LANE u32 result_flags(Operation op, Words z) {
    u32 flags = 0;
    UNROLLED (lane, 4) {
        bool halves = result_format(op.precision, op.rounds) == HALF;
        u32 sign = halves ? get_lane(HALF, lane, z) >> 15 : z.w[lane] >> 31;
        if (lane < lane_count(op.precision) && !sign) flags |= result_flag_bits(op, lane);
    }
    return flags;
}

/* `mread`: this PE's rows' elements of the cycle's column, or of its two for halves. */
LANE Words transposed(const Op *op, const Row *matrix) {
    Format f = format_of(op->precision);
    int count = lane_count(op->precision), lines = f == HALF ? 2 : 1;
    Words z = {};
    UNROLLED (word, WORDS) {
        if (word / 2 >= lines) break;
        int column = op->values[own_cycle() * lines + word / 2], lane = column % count;
        int source = column / count * MABS + own_mab(),
            row = own_pe() * count + word % 2 * count / 2;
        const Row *words = matrix + (f == DOUBLE ? word : word_index(f, lane));
        z.w[word] = words[row_address(op->precision, row)][source];
        if (f == HALF) {
            u32 next = words[row_address('h', row + 1)][source];
            z.w[word] = paired(lane_of(f, lane, z.w[word]), lane_of(f, lane, next));
        }
    }
    return z;
}

/* The long words that meet in one node of a reduction. They stay in registers, so that all their
 * loads are under way at once. */
enum { MOST_NODE_INPUTS = 8 };
struct Inputs {
    u64 of[MOST_NODE_INPUTS];
};

template <Format f, int most> LANE u64 node(int function, bool to_half, int count, Inputs inputs) {
    if (f == DOUBLE && function == REDUCE_fadd) { /* an input that is left out is zero */
        Peak64 peak = {0, 0};
        i64 total = 0;
        UNROLLED (k, most) peak = peak_with64(f, peak, inputs.of[k]);
        UNROLLED (k, most) total += sum_term64(f, peak, inputs.of[k]);
        return sum_result64(f, f, peak, total);
    }
    if (f == DOUBLE) {
        u64 result = reduce_first64(function, inputs.of[0]);
        UNROLLED (k, most)
            if (k && k < count) result = reduce_next64(function, f, result, inputs.of[k]);
        return result;
    }
    Words z = {};
    UNROLLED (lane, DOUBLE / f) {
        auto input = [&](int k) { return get_lane(f, lane, from_longs(inputs.of[k], 0)); };
        u32 result = reduce_first32(function, input(0));
        if (function == REDUCE_fadd) {
            Peak32 peak = {0, 0};
            i32 total = 0;
            UNROLLED (k, most) peak = peak_with32(f, peak, input(k));
            UNROLLED (k, most) total += sum_term32(f, peak, input(k));
            result = to_half ? sum_result32(f, HALF, peak, total) : sum_result32(f, f, peak, total);
        } else {
            UNROLLED (k, most)
                if (k && k < count) result = reduce_next32(function, f, result, input(k));
        }
        set_lane(f, lane, &z, result);
    }
    return first_long(z);
}

LANE int levels_of(const Op *op) { return op->tree[1] > 1 ? 2 : 1; }

/* A node at one level of the op's tree. */
__device__ __noinline__ u64 reduced(const Op *op, int level, Inputs inputs) {
    const int most = MOST_NODE_INPUTS;
    Format f = format_of(op->precision);
    int function = op->function, count = op->tree[level];
    bool to_half = op->rounds && level == levels_of(op) - 1;
    if (f == SINGLE && count <= most / 2)
        return node<SINGLE, most / 2>(function, to_half, count, inputs);
    if (f == SINGLE) return node<SINGLE, most>(function, to_half, count, inputs);
    return f == DOUBLE ? node<DOUBLE, most>(function, false, count, inputs)
                       : node<HALF, most>(function, false, count, inputs);
}
