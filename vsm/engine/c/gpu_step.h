/* One step in one L1B, which is a block of threads: all ops read and compute, then all write. */

enum { THREADS = CYCLES * COLUMNS };
/* The forwarding registers stay in shared memory during a launch. All that is there must fit in
 * 32 KB, so that an SM of a Turing GPU holds two blocks. */
enum { FIRST_RESIDENT = SPACE_mauf, RESIDENTS = FORWARDS };

struct Shared {
    Chip chip;
    u32 *own[SPACE_c + 1]; /* this L1B's part of each space up to L2BM */
    i32 l2b, l1b;          /* where its L2B stands among the simulated ones; its number there */
    Row residents[RESIDENTS][CYCLES * WORDS];
    Row sent[CYCLES][WORDS]; /* what the PEs send toward L1BM */
};
__shared__ Shared shared;

LANE Row *rows_of(int space) { return (Row *)shared.own[space]; }

LANE u32 flags_of(const Mask *mask) {
    return rows_of(SPACE_omr)[CYCLES * mask->entry + own_cycle()][own_column()];
}

/* This PE's first word of an access. The next ones lie COLUMNS apart. */
LANE u32 *first_word(const Access *a) {
    u32 added = a->by_t ? rows_of(SPACE_t)[WORDS * own_cycle() + 1][own_column()] : 0;
    if (a->base != NONE) added += rows_of(a->base)[0][own_column()];
    u32 address = indexed_address(&shared.chip, a, own_cycle(), own_pe(), added);
    return rows_of(a->space)[address] + own_column();
}

/* Long word k of a lane in L1BM or the turnaround register. */
LANE uint2 *long_word(const Access *a, int lane, int k) {
    u32 address = (u32)(a->addresses[own_cycle()] + offsets_of(a)[lane] + k * a->gap);
    u32 last = (u32)shared.chip.spaces[a->space].words / 2 - 1;
    return (uint2 *)shared.own[a->space] + (address & last);
}

/* Words of this PE that lie in a column. */
LANE Words load(const u32 *words, int width) {
    return {{words[0], width > 1 ? words[COLUMNS] : 0, width > 2 ? words[2 * COLUMNS] : 0,
             width > 2 ? words[3 * COLUMNS] : 0}};
}

LANE u32 *plain_word(const Access *a) {
    return shared.own[a->space] + (a->addresses[own_cycle()] * COLUMNS + own_column());
}

__device__ __noinline__ Words read_any(const Access *a) {
    int l2b = shared.chip.l2bs[shared.l2b];
    u64 value = a->space == CONSTANT ? constant_of(a, l2b, shared.l1b, own_column()) : 0;
    Words x = a->space == CONSTANT ? from_longs(value, value) : load(first_word(a), a->width);
    return a->from_bits ? converted(a, x) : x;
}

LANE Words read_bus(const Access *a) {
    return a->plain ? load(plain_word(a), a->width) : read_any(a);
}

LANE Words distribute(const Access *a) {
    int lane = peid_of(own_column());
    uint2 first = *long_word(a, lane, 0), second = {0, 0};
    if (a->width > 1) second = *long_word(a, lane, 1);
    return {{first.x, first.y, second.x, second.y}};
}

/* Takes the lanes through the tree, with a thread for each node of a level and each long word. */
__device__ __noinline__ Words reduce_sent(const Op *op, Row *sent) {
    const Access *a = FIRST(Access, op);
    int node = own_column() % MABS, word = own_column() / MABS * 2, lanes = a->lanes;
    for (int level = 0; level < levels_of(op); level++) {
        int count = op->tree[level];
        bool works = node * count < lanes && word < (op->rounds ? WORDS : op->words);
        Inputs inputs = {};
        UNROLLED (k, MOST_NODE_INPUTS) {
            if (!works || k >= count) break;
            int column = level ? node * count + k : column_of(members_of(a)[node * count + k]);
            inputs.of[k] = joined(sent[word][column], sent[word + 1][column]);
        }
        u64 result = works ? reduced(op, level, inputs) : 0;
        __syncthreads();
        if (word < WORDS)
            sent[word][node] = (u32)(result >> 32), sent[word + 1][node] = (u32)result;
        __syncthreads();
        lanes /= count;
    }
    Words z = load(sent[0] + node, WORDS), halves = {};
    UNROLLED (lane, WORDS) set_lane(HALF, lane, &halves, narrowed_result(op, z.w[lane]));
    return op->rounds ? halves : z;
}

/* Column k of each cycle gets lane k of a transfer toward L1BM. */
LANE Words collect(const Op *op, Words x) {
    const Access *a = FIRST(Access, op);
    Row *sent = shared.sent[own_cycle()];
    int sender = column_of(members_of(a)[own_column() & (a->lanes - 1)]);
    UNROLLED (word, WORDS) sent[word][own_column()] = x.w[word];
    __syncthreads();
    return op->function == NONE ? load(sent[0] + sender, WORDS) : reduce_sent(op, sent);
}

LANE Words multiply_add(const Op *op, u32 *flags, bool *malformed, Unpacked *matrix) {
    /* The inputs are a, a b, a c or a b c, and a matrix comes before them. */
    const Access *first = FIRST(Access, op), *a = first;
    bool has_matrix = op->kind == KIND_MATRIX, has_b = op->ports[1] == 1;
    bool has_c = op->ports[op->inputs - 1] == 2;
    if (has_matrix) a = AFTER(Access, a);
    Words x = read_bus(a), y = {}, c = {}, z;
    if (has_b) y = read_bus(a = AFTER(Access, a));
    if (has_c) c = read_bus(AFTER(Access, a));
    const Operation *m = &op->operation;
    if (has_matrix) {
        Multiplied found = multiplied(m, first->space, rows_of(first->space), matrix, x, c);
        z = found.result, *malformed = found.malformed;
    } else if (op->precision == 'f') {
        z = vector_unit<SINGLE>(*m, has_b, x, y, c);
    } else {
        z = op->precision == 'd' ? vector_unit<DOUBLE>(*m, has_b, x, y, c)
                                 : vector_unit<HALF>(*m, has_b, x, y, c);
    }
    if (op->takes_flags) *flags = result_flags(*m, z);
    return z;
}

LANE Words copy(const Op *op) {
    const Access *a = FIRST(Access, op);
    if (a->space == SPACE_b || a->space == SPACE_bi) return distribute(a);
    Words x = read_bus(a);
    if (op->to_l1bm) return collect(op, x);
    if (a->lanes) { /* from another PE of the MAB */
        int pe = members_of(a)[own_pe()];
        return {{from_pe(x.w[0], pe), from_pe(x.w[1], pe)}};
    }
    if (a->negate)
        UNROLLED (word, WORDS) x.w[word] ^= signs_of(op->precision, word);
    return x;
}

LANE Words compute(const Op *op, u32 *flags, bool *malformed, Unpacked *matrix) {
    const Access *a = FIRST(Access, op);
    int kind = op->kind;
    if (kind == KIND_COPY) return copy(op);
    if (kind == KIND_VECTOR || kind == KIND_MATRIX)
        return multiply_add(op, flags, malformed, matrix);
    if (kind == KIND_LITERAL)
        return {{(u32)op->values[0], (u32)op->values[1], (u32)op->values[2], (u32)op->values[3]}};
    if (kind == KIND_TRANSPOSE) return transposed(op, rows_of(a->space));
    Format f = format_of(op->precision);
    Words x = read_bus(a);
    if (kind == KIND_LANES) {
        Words y = op->inputs > 1 ? read_bus(AFTER(Access, a)) : x;
        if (f == SINGLE) return lane_wise<SINGLE>(op, x, y, flags);
        return f == HALF ? lane_wise<HALF>(op, x, y, flags) : lane_wise<DOUBLE>(op, x, y, flags);
    }
    if (op->precision == 'g') return blocks_of<SINGLE, 1, 2>(op, x);
    if (f == SINGLE) return blocks_of<SINGLE, 2, 1>(op, x);
    return f == HALF ? blocks_of<HALF, 2, 4>(op, x) : blocks_of<DOUBLE, 1, 1>(op, x);
}

/* A write with an index or a mask. Where cycles may meet at one address, they take turns. */
__device__ __noinline__ void write_any(const Access *a, Words z) {
    const i32 *at = a->addresses;
    bool apart = (at[0] < at[1]) & (at[1] < at[2]) & (at[2] < at[3]) & !is_indexed(a);
    u32 *words = first_word(a), flags = a->mask.entry == NONE ? 0 : flags_of(&a->mask), bits[WORDS];
    if (a->first_word) z.w[0] = z.w[1];
    UNROLLED (word, WORDS) {
        const unsigned char *selectors = a->mask.selectors + 2 * word;
        bits[word] = a->mask.entry == NONE ? ~0u : enabled_bits(selectors[0], selectors[1], flags);
        bits[word] &= word < a->width ? (u32)a->bits : 0;
    }
    for (int cycle = 0; cycle < (apart ? 1 : CYCLES); cycle++) {
        if (cycle) __syncthreads();
        if (!apart && cycle != own_cycle()) continue;
        Words old = load(words, a->width);
        UNROLLED (word, WORDS)
            if (bits[word])
                words[word * COLUMNS] = old.w[word] ^ ((old.w[word] ^ z.w[word]) & bits[word]);
    }
}

LANE void write_plain(const Access *a, Words z) {
    u32 *words = plain_word(a);
    int width = a->plain >> own_cycle() & 1 ? a->width : 0;
    UNROLLED (word, WORDS)
        if (word < width) words[word * COLUMNS] = z.w[word];
}

LANE void write_lanes(const Access *a, Words z) {
    if (own_column() >= a->lanes) return;
    *long_word(a, own_column(), 0) = {z.w[0], z.w[1]};
    if (a->width > 1) *long_word(a, own_column(), 1) = {z.w[2], z.w[3]};
}

LANE void forward(int space, Words z) {
    Row *rows = shared.residents[space - FIRST_RESIDENT] + WORDS * own_cycle();
    if (space != NONE)
        UNROLLED (word, WORDS) rows[word][own_column()] = z.w[word];
}

/* What a thread holds between the reads and the writes of a step. Most steps have one op, so the
 * last result has registers of its own. */
struct Pending {
    Words last;
    int forward;
    u32 flags;
    bool malformed;
    u32 incoming, *destination; /* a word for L1BM from L2BM or another L1B, if any */
};

LANE void read_all(const Statement *s, Pending *pending, Words *earlier, Unpacked *matrix) {
    const Op *op = FIRST(Op, s);
    for (int k = 0, ops = s->ops;; op = AFTER(Op, op)) {
        Mask flush = op->flush;
        pending->forward = op->forward;
        Words z = compute(op, &pending->flags, &pending->malformed, matrix);
        if (flush.entry != NONE) {
            u32 flags = flags_of(&flush);
            UNROLLED (word, WORDS)
                z.w[word] &=
                    enabled_bits(flush.selectors[2 * word], flush.selectors[2 * word + 1], flags);
        }
        pending->last = z;
        if (k + 1 == ops) return;
        earlier[k++] = z;
    }
}

LANE void receive(Pending *pending) {
    if (pending->destination) *pending->destination = pending->incoming;
    pending->destination = 0;
}

LANE void write_all(const Statement *s, Pending *pending, const Words *earlier, Unpacked *matrix) {
    int last = s->ops - 1, writes = s->writes;
    const Op *op = FIRST(Op, s);
    forward(pending->forward, pending->last);
    for (int k = 0; k < last; k++, op = AFTER(Op, op)) forward(op->forward, earlier[k]);
    if (writes) __syncthreads();
    for (const Write *write = first_write(s); writes--; write = AFTER(Write, write)) {
        const Access *a = FIRST(Access, write);
        Words z = pending->last;
        if (write->op != last) z = earlier[write->op];
        if ((a->space == SPACE_x || a->space == SPACE_y) && a->space == matrix->space)
            matrix->space = NONE;
        if (a->plain) {
            write_plain(a, z);
        } else if (a->space == SPACE_omr) {
            *plain_word(a) = pending->flags & (a->mask.entry == NONE ? ~0u : flags_of(&a->mask));
        } else if (a->space < SPACE_bi) {
            write_any(a, z);
        } else if (a->space == SPACE_bi || !s->interleaves) {
            write_lanes(a, z);
        } else {
            for (int turn = 0; turn < 2 * CYCLES; turn++) {
                if (turn == 2 * own_cycle()) write_lanes(a, z);
                if (turn == 2 * own_cycle() + 1) receive(pending);
                __syncthreads();
            }
        }
    }
}
