/* Lowered statements as packing.py lays them out; ir/ops.py explains the fields.
 * Each record starts with its size in bytes, a multiple of 16, and its parts follow it. */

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

/* A GPU then loads four fields at a time. */
#if defined(__CUDACC__)
#define RECORD __align__(16)
#else
#define RECORD
#endif

/* Then come `lanes` members and as many offsets, as i16. For a constant they are the weights of a
 * PE's coordinates, whether it has the top bit, and the width of a lane. */
typedef struct RECORD {
    i32 size, space, width;
    /* Bit k: no later cycle has the address of cycle k. 0 unless the access is to a PE's space,
     * with no index, mask or conversion. */
    i32 plain;
    i32 addresses[CYCLES];
    i32 beats, stride; /* outside the PEs, beat k starts at addresses[0] + k * stride */
    i32 gap, lanes;
    i32 by_t, base, last_pe, from_bits;
    Mask mask;
    i32 bits, first_word, negate;
    i32 alike; /* every MAB does what MAB 0 does */
    i32 to_bits, converted_lanes, keeps, wraps, dar_entry, dar_run, spare[3];
} Access;

/* Then come its inputs. An op above the PEs has its one output there too. */
typedef struct RECORD {
    i32 size, kind, inputs, words;
    i32 precision, function, is_unsigned, takes_flags;
    i32 forward; /* the register that takes the result, or NONE */
    Mask flush;
    i32 ports[MOST_INPUTS]; /* for each input: a, b or c as 0, 1 or 2; NONE for a matrix */
    i32 to_l1bm;            /* the result is a transfer's lanes, not a bus */
    i32 flag, rounds, tree[2], values[8];
    Operation operation;
} Op;

/* Then comes its access. */
typedef struct RECORD {
    i32 size, op, spare[2];
} Write;

/* How far a statement's `wide` ops reach. */
enum {
    LOCAL, /* it has none */
    DOWN,  /* from L2BM, which an L1B can read by itself */
    CAST,  /* between the L1Bs of an L2B */
    UP,    /* from them to L2BM */
};

/* Then come `ops` ops of the PEs, their `writes` at byte `writes_at`, and at byte `wide_at` the
 * wide ops: one of an L2B if `reach` says so, then `chip_ops` of the whole chip. */
typedef struct RECORD {
    i32 size, ops, writes, writes_at;
    i32 reach, chip_ops, wide_at;
    i32 multiplies;  /* it has a matrix product */
    i32 interleaves; /* both sides write L1BM, so the writes go cycle by cycle */
    i32 uses;        /* bit k: it reads forwarding register k */
    i32 spare[2];
} Statement;

#define FIRST(type, record) ((const type *)((record) + 1))
#define AFTER(type, record) ((const type *)((const char *)(record) + (record)->size))

LANE const Write *first_write(const Statement *s) {
    return (const Write *)((const char *)s + s->writes_at);
}
LANE const Op *wide_op(const Statement *s) { return (const Op *)((const char *)s + s->wide_at); }
LANE const i16 *members_of(const Access *a) { return FIRST(i16, a); }
LANE const i16 *offsets_of(const Access *a) { return members_of(a) + a->lanes; }

/* A PE's column from its `$peid`, and back. */
LANE int column_of(int pe) { return ((u32)pe % PES * MABS + (u32)pe / PES) % COLUMNS; }
LANE int peid_of(int column) { return column % MABS * PES + column / MABS; }

/* A single that a reduction with `r` has given, as a half. A sum is rounded already. */
LANE u32 narrowed_result(const Op *op, u32 value) {
    return op->function == REDUCE_fadd ? value : narrow(value);
}
