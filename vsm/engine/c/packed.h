/* Lowered statements as packing.py lays them out; ir/ops.py explains the fields.
 * Each record starts with its size in bytes, and its parts follow it. */

/* clang-format off */
#define KINDS(X) X(LITERAL) X(LANES) X(BLOCKS) X(VECTOR) X(MATRIX) X(TRANSPOSE) X(COPY) X(DATA)
#define SPACES(X) \
    X(r) X(s) X(m) X(n) X(t) X(mauf) X(aluf) X(lbf) X(mreadf) X(mb) X(nb) X(omr) X(x) X(y) \
    X(bi) X(b) X(c) X(p) X(d) X(dar) X(buffer)
/* clang-format on */
#define AS_KIND(name) KIND_##name,
#define AS_SPACE(name) SPACE_##name,
enum { KINDS(AS_KIND) };
enum { SPACES(AS_SPACE) SPACE_COUNT, CONSTANT = SPACE_COUNT };
enum { NONE = -1, FORWARDS = 4, MOST_OPS = 6, MOST_INPUTS = 3 };
enum { L1BS = 8, CHUNK = 16 };

typedef struct {
    i32 entry; /* NONE: no mask */
    unsigned char selectors[8];
} Mask;

/* Then come `lanes` members and as many offsets, as i16. For a constant they are the weights of a
 * PE's coordinates, and `width` is that of a lane. */
typedef struct {
    i32 size, space, addresses[CYCLES];
    i32 beats, stride; /* outside the PEs, beat k starts at addresses[0] + k * stride */
    i32 width, gap, wraps, first_word, bits;
    i32 by_t, base, last_pe, dar_entry, dar_run;
    Mask mask;
    i32 from_bits, to_bits, converted_lanes, keeps, negate;
    i32 lanes, alike; /* alike: every MAB does what MAB 0 does */
} Access;

/* Then come its inputs. An op above the PEs has its one output there too. */
typedef struct {
    i32 size, kind, inputs, words, precision, function, flag, is_unsigned, rounds;
    i32 in_place; /* the forwarding register that can take the result at once, or NONE */
    i32 to_l1bm;  /* the result is a transfer's lanes, not a bus */
    i32 takes_flags, ports[MOST_INPUTS]; /* which of M or b, a and c each input is */
    i32 tree[2], values[8];
    Mask flush;
    Operation operation;
} Op;

/* Then comes its access. */
typedef struct {
    i32 size, op;
} Write;

/* How far a statement's `wide` ops reach. */
enum {
    LOCAL, /* it has none */
    DOWN,  /* from L2BM, which an L1B can read by itself */
    CAST,  /* between the L1Bs of an L2B */
    UP,    /* from them to L2BM */
};

/* Then come `ops` ops of the PEs, their `writes`, and at byte `wide_at` the wide ops: one of an
 * L2B if `reach` says so, then `chip_ops` of the whole chip. */
typedef struct {
    i32 size, ops, writes, reach, chip_ops, wide_at;
    i32 multiplies;  /* it has a matrix product */
    i32 interleaves; /* both sides write L1BM, so the writes go cycle by cycle */
} Statement;

#define FIRST(type, record) ((const type *)((record) + 1))
#define AFTER(type, record) ((const type *)((const char *)(record) + (record)->size))

LANE const Op *wide_op(const Statement *s) { return (const Op *)((const char *)s + s->wide_at); }
LANE const i16 *members_of(const Access *a) { return FIRST(i16, a); }
LANE const i16 *offsets_of(const Access *a) { return members_of(a) + a->lanes; }

/* A PE's column from its `$peid`, and back. */
LANE int column_of(int pe) { return (pe % PES * MABS + pe / PES) & (COLUMNS - 1); }
LANE int peid_of(int column) { return column % MABS * PES + column / MABS; }

/* Where a lane stands among the inputs of a reduction: the inputs of a node lie equally far apart,
 * at both levels of the tree. */
LANE int slot_of(const Op *op, int lanes, int lane) {
    int first = op->tree[0], second = op->tree[1], nodes = lanes / (first * second);
    return (lane % first * second + lane / first % second) * nodes + lane / (first * second);
}
