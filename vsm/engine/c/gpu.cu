/* The CUDA engine: one launch runs many statements, with a block of threads for each L1B.
 *
 * Blocks run apart until one needs what another has written or is about to overwrite: then all
 * meet. Like the native loop, a launch can stop before an MV that has no room for a page or before
 * a product that meets a malformed block, with nothing of that statement written. */

#include "../../arith/c/lanes.h"
#include "packed.h"
#include "chip.h"
#include "pages.h"

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
typedef u32 Row[COLUMNS];

#include "gpu_units.h"
#include "gpu_matrix.h"
#include "gpu_step.h"

enum { MOST_QUADS = 2 * THREADS }; /* of 16 bytes: no packed statement is larger */

/* Set by the host before a launch. */
struct Control {
    u32 arrivals;                 /* at the barrier, ever */
    i32 stop;                     /* the entry before which to stop; a block may lower it */
    i32 malformed, has_new_pages; /* what the launch has met */
};

/* Since the blocks last met: what they have done to the memories above the L1Bs. */
struct Traffic {
    u32 meetings;
    bool reads, moves; /* an L1B has read L2BM; a statement of the chip has run */
    i32 first, end;    /* the long words of L2BM that L1Bs have written */
};

/* All blocks are resident, since the launch is cooperative. */
__device__ __noinline__ void meet(Control *control, u32 meetings) {
    __syncthreads();
    if (threadIdx.x == 0) {
        u32 *arrivals = &control->arrivals, seen;
        asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
        do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
        while (seen < meetings * gridDim.x);
    }
    __syncthreads();
}

LANE void meet_if(bool needed, Control *control, Traffic *traffic) {
    if (!needed) return;
    *traffic = {traffic->meetings + 1};
    meet(control, traffic->meetings);
}

LANE u32 *word_in(const Access *a, int l2b, int beat, int lane, int word) {
    const Chip *chip = &shared.chip;
    const Space *space = &chip->spaces[a->space];
    int member = member_of(chip, a, l2b, lane);
    u64 at = start_of(chip, a, beat, lane) + word;
    return member == NONE || (!a->wraps && at >= (u64)space->words) ? 0
                                                                    : word_at(space, member, at);
}

/* One word of a lane of a transfer's destination. */
LANE u32 transferred(const Op *op, int l2b, int beat, int lane, int word) {
    const Access *source = FIRST(Access, op);
    if (op->function == NONE) {
        const u32 *from = word_in(source, l2b, beat, lane, word);
        return from ? *from : 0;
    }
    Inputs nodes = {};
    for (int node = 0, count = op->tree[0]; node < op->tree[1]; node++) {
        Inputs inputs = {};
        UNROLLED (k, MOST_NODE_INPUTS) {
            if (k >= count) break;
            int input = (lane * op->tree[1] + node) * count + k;
            const u32 *from = word_in(source, l2b, beat, input, word & ~1);
            if (from) inputs.of[k] = joined(from[0], from[1]);
        }
        u64 result = reduced(op, 0, inputs);
        UNROLLED (k, MOST_NODE_INPUTS)
            if (k == node) nodes.of[k] = result;
    }
    u64 result = levels_of(op) > 1 ? reduced(op, 1, nodes) : nodes.of[0];
    return (u32)(result >> (word % 2 ? 0 : 32));
}

/* A thread's word of a lane in this L1B's own L1BM or L2BM. */
LANE u32 *own_word(const Access *a, int lane) {
    u32 address = (u32)(a->addresses[own_cycle()] + offsets_of(a)[lane]);
    u32 last = (u32)shared.chip.spaces[a->space].words - 1;
    return shared.own[a->space] + ((2 * address + threadIdx.x % COLUMNS) & last);
}

/* `l2bmi` and the reductions, which read other L1Bs. The lanes of a reduction are shared out. */
__device__ __noinline__ u32 run_across(const Statement *s, int lane) {
    const Op *op = wide_op(s);
    const Access *target = AFTER(Access, FIRST(Access, op));
    int word = threadIdx.x % COLUMNS, tiles = shared.chip.l1b_count;
    if (word >= op->words) return 0;
    if (s->reach == CAST)
        return lane == NONE ? 0 : transferred(op, shared.l2b, own_cycle(), lane, word);
    for (lane = blockIdx.x % tiles; lane < target->lanes; lane += tiles)
        *own_word(target, lane) = transferred(op, shared.l2b, own_cycle(), lane, word);
    return 0;
}

/* This L1B's part of an L2BM expression: a word for each of its first threads in a cycle. */
LANE void run_l2bm(const Statement *s, Pending *pending, Control *control, Traffic *traffic) {
    const Op *op = wide_op(s);
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    bool up = s->reach == UP, across = s->reach == CAST || op->function != NONE;
    i32 first = target->addresses[0], end = first + CYCLES * target->stride;
    if (end > (i32)shared.chip.spaces[SPACE_c].words / 2) first = 0;
    bool overlaps = (first < traffic->end) & (traffic->first < end);
    bool clashes = up ? traffic->reads | overlaps : traffic->end > 0;
    meet_if(across | clashes | traffic->moves, control, traffic);
    int lane = lane_of_l1b(up ? source : target, shared.l1b), word = threadIdx.x % COLUMNS;
    bool active = lane != NONE && word < op->words;
    if (across) {
        pending->incoming = run_across(s, lane);
        meet_if(true, control, traffic);
        if (active && !up)
            pending->destination = word_in(target, shared.l2b, own_cycle(), lane, word);
        return;
    }
    if (active) {
        u32 value = *own_word(source, lane), *to = own_word(target, lane);
        if (up) *to = value;
        else pending->incoming = value, pending->destination = to;
    }
    traffic->reads |= !up;
    if (up) traffic->first = traffic->end ? least32(traffic->first, first) : first;
    if (up) traffic->end = greatest32(traffic->end, end);
}

/* Each block looks at all pages, so that all come to the same answer. */
LANE bool lacks_page(const Op *op) {
    const Chip *chip = &shared.chip;
    const Access *a = FIRST(Access, op);
    bool lacks = false;
    for (int writing = 0; writing < 2; writing++, a = AFTER(Access, a)) {
        if (!needs_pages(chip, a, writing)) continue;
        for (int k = threadIdx.x; k < a->beats * a->lanes; k += THREADS)
            lacks |= !chip->spaces[a->space].slots[page_of(chip, a, k / a->lanes, k % a->lanes)];
    }
    return __syncthreads_or(lacks);
}

/* One thread adds the pages to the table, and all fill them. This takes two meetings on each side
 * of the MV. False if there is no room. */
__device__ __noinline__ bool provide_pages(const Op *op, Control *control, u32 meetings) {
    const Access *a = FIRST(Access, op);
    int thread = blockIdx.x * THREADS + threadIdx.x;
    for (int writing = 0; writing < 2; writing++, a = AFTER(Access, a)) {
        const Space *space = &shared.chip.spaces[a->space];
        bool needs = needs_pages(&shared.chip, a, writing);
        i32 known = needs ? *space->used : 0;
        meet(control, ++meetings);
        if (needs && thread == 0) add_pages(&shared.chip, a), control->has_new_pages = 1;
        meet(control, ++meetings);
        for (i32 slot = known + 1 + blockIdx.x; needs && slot <= *space->used; slot += gridDim.x)
            fill_page(space, slot, threadIdx.x, THREADS);
    }
    return !lacks_page(op);
}

/* An MV or an op of the DAR, on all threads. False, with nothing written, if there is no room for
 * a page. `has_run`: it has run before, so only the DAR could lead it to a new page. */
LANE bool run_chip_op(const Op *op, bool has_run, u32 *buffer, Control *control, Traffic *traffic) {
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    meet_if(traffic->reads || traffic->moves || traffic->end, control, traffic);
    /* A copy within PDM may overlap itself. Through the DAR, of two writes the later must stay. */
    bool ordered = target->dar_entry != NONE, staged = ordered || source->space == target->space;
    if ((!has_run || ordered || source->dar_entry != NONE) && lacks_page(op)) {
        if (!provide_pages(op, control, traffic->meetings)) return false;
        traffic->meetings += 4;
        meet_if(true, control, traffic);
    }
    /* Word k of all is in this beat and lane. The lanes and their words are powers of two. */
    int word_bits = __ffs(op->words) - 1, beat_bits = word_bits + __ffs(target->lanes) - 1;
    auto lane = [&](int k) { return k >> word_bits & (target->lanes - 1); };
    auto place = [&](int k) {
        return word_in(target, NONE, k >> beat_bits, lane(k), k & (op->words - 1));
    };
    int thread = blockIdx.x * THREADS + threadIdx.x, threads = gridDim.x * THREADS;
    int words = target->beats << beat_bits;
    bool by_quads = op->function == NONE && op->words >= CHUNK;
    for (int k = 4 * thread; by_quads && k < words; k += 4 * threads)
        *(uint4 *)(staged ? buffer + k : place(k)) =
            *(uint4 *)word_in(source, NONE, k >> beat_bits, lane(k), k & (op->words - 1));
    for (int k = thread; !by_quads && k < words; k += threads) {
        u32 *to = staged ? buffer + k : place(k);
        *to = transferred(op, NONE, k >> beat_bits, lane(k), k & (op->words - 1));
    }
    meet_if(staged, control, traffic);
    if (ordered) threads = op->words;
    for (int k = thread; staged && thread < threads && k < words; k += threads)
        *place(k) = buffer[k];
    traffic->moves = true;
    return true;
}

LANE void exchange_residents(bool in) {
    for (int k = 0; k < RESIDENTS; k++) {
        u32 *home = shared.chip.spaces[FIRST_RESIDENT + k].data, *here = *shared.residents[k];
        for (int i = threadIdx.x; home && i < THREADS * WORDS; i += THREADS) {
            if (in) here[i] = home[blockIdx.x * THREADS * WORDS + i];
            else home[blockIdx.x * THREADS * WORDS + i] = here[i];
        }
    }
}

LANE void move_in(const Chip *chip) {
    for (int k = threadIdx.x; k < sizeof(Chip) / sizeof(u32); k += THREADS)
        ((u32 *)&shared.chip)[k] = ((const u32 *)chip)[k];
    int space = threadIdx.x, resident = space - FIRST_RESIDENT;
    if (space <= SPACE_c) {
        const Space *home = &chip->spaces[space];
        int member = space == SPACE_c ? l2b_of(chip, blockIdx.x) : blockIdx.x;
        u32 *own = home->data + member * home->words * (space < SPACE_bi ? COLUMNS : 1);
        shared.own[space] =
            resident >= 0 && resident < RESIDENTS ? *shared.residents[resident] : own;
    }
    if (space == 0)
        shared.l2b = blockIdx.x / chip->l1b_count, shared.l1b = l1b_of(chip, blockIdx.x);
    __syncthreads();
    exchange_residents(true);
}

/* Returns false if the launch must stop before this statement. */
LANE bool run_statement(const Statement *s, int entry, bool has_run, bool meets_at_products,
                        u32 *buffer, Control *control, Traffic *traffic, Unpacked *matrix) {
    Pending pending = {};
    Words earlier[MOST_OPS];
    Statement head = *s;
    if (head.ops) read_all(s, &pending, earlier, matrix);
    if (head.multiplies | head.reach | head.chip_ops) {
        if (pending.malformed) control->malformed = 1;
        if (head.multiplies && meets_at_products) {
            if (pending.malformed) atomicMin(&control->stop, entry);
            meet_if(true, control, traffic);
            if (*(volatile i32 *)&control->stop <= entry) return false;
        }
        const Op *op = wide_op(s);
        if (head.reach != LOCAL) run_l2bm(s, &pending, control, traffic), op = AFTER(Op, op);
        for (int k = 0; k < head.chip_ops; k++, op = AFTER(Op, op))
            if (!run_chip_op(op, has_run, buffer, control, traffic)) {
                if (threadIdx.x == 0) atomicMin(&control->stop, entry);
                return false;
            }
        if (head.ops && head.reach != LOCAL) __syncthreads(); /* the PEs may have read L1BM */
    }
    if (head.ops) write_all(s, &pending, earlier, matrix);
    receive(&pending);
    return true;
}

/* `entries` give the first quad and the quads of each statement in `code` that has an op, with two
 * more at the end. Those before `fresh` have run before. A statement is fetched to shared memory
 * while the one before it runs. */
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    run(const Chip *chip, const uint4 *code, const int2 *entries, int first, int stop, int fresh,
        int meets_at_products, u32 *buffer, Control *control) {
    __shared__ uint4
        stage[MOST_QUADS]; /* even entries lie at its front, and odd ones at its back */
    Traffic traffic = {};
    Unpacked matrix;
    matrix.space = NONE;
    move_in(chip);
    int2 next = entries[first];
    for (int entry = first - 1, quads = 0; entry < stop; entry++) {
        int2 coming = next;
        uint4 fetched = code[coming.x + least32(threadIdx.x, coming.y - 1)];
        next = entries[entry + 2];
        const Statement *s = (const Statement *)(stage + (entry & 1 ? MOST_QUADS - quads : 0));
        if (entry >= first
            && !run_statement(s, entry, entry < fresh, meets_at_products, buffer, control, &traffic,
                              &matrix))
            break;
        if (quads + coming.y > MOST_QUADS) __syncthreads();
        quads = coming.y;
        uint4 *place = stage + (entry & 1 ? 0 : MOST_QUADS - quads) + threadIdx.x;
        if (threadIdx.x < quads) *place = fetched;
        if (THREADS + threadIdx.x < quads) place[THREADS] = code[coming.x + THREADS + threadIdx.x];
        __syncthreads();
    }
    __syncthreads();
    exchange_residents(false);
}
