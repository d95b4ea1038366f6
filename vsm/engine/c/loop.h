/* Runs statements on the whole simulated chip, a phase at a time.
 *
 * Within a phase each L2B runs by itself, and each of its L1Bs as far as it can, while its data is
 * in the cache. A phase ends where L2Bs may affect each other: at an MV that does more than fill
 * L2BM, and at a product that could not be checked beforehand (checks.h). There the loop can stop,
 * with every earlier statement done and nothing of this one, if it has met a malformed block or has
 * no room for a page. */

#include <time.h>

enum { LONGEST_PHASE = 2048 };            /* statements */
static const double SLICE_SECONDS = 0.05; /* then Python shows progress and sees Ctrl-C */

typedef struct {
    Chip chip;
    Program program;
    bool checks_blocks;
    int parts; /* the tasks of an L2B */
    /* What the current phase does. */
    enum { CHECKING, CROSSING, RUNNING } doing;
    ptrdiff_t first, stop;
    Blocks blocks;
    atomic_int passed;           /* how many of its checks no L1B has failed */
    u32 buffer[MOST_MOVE_WORDS]; /* for an MV that overlaps itself */
    Tile tiles[MOST_L1BS];
} Job;

static bool is_across(const Statement *s) {
    return s->reach == UP || s->reach == CAST || is_inbound(s);
}

/* The first position after `first` that the L1Bs of an L2B must reach together, or `stop`. */
static ptrdiff_t next_across(const Program *program, ptrdiff_t first, ptrdiff_t stop) {
    while (++first < stop && !is_across(statement_at(program, first))) {
    }
    return first;
}

static void check_tile(Job *job, int tile, Scratch *scratch) {
    int passed = atomic_load(&job->passed), k = 0;
    for (const Check *check = job->blocks.checks; k < passed; k++, check++)
        if (meets_malformed(&job->chip, tile, statement_at(&job->program, check->position), check,
                            scratch))
            break;
    while (k < passed && !atomic_compare_exchange_weak(&job->passed, &passed, k)) {
    }
}

static void do_task(void *argument, int task, Scratch *scratch) {
    Job *job = argument;
    Chip *chip = &job->chip;
    const Program *program = &job->program;
    int l2b = task / job->parts, part = task % job->parts, tiles = chip->l1b_count;
    int first_tile = l2b * tiles + part * tiles / job->parts;
    int stop_tile = l2b * tiles + (part + 1) * tiles / job->parts;
    if (job->doing == CHECKING) {
        for (int tile = first_tile; tile < stop_tile; tile++) check_tile(job, tile, scratch);
        return;
    }
    bool crosses = job->parts == 1 || (job->doing == CROSSING && part == 0);
    for (ptrdiff_t position = job->first, stop; position < job->stop; position = stop) {
        const Statement *s = statement_at(program, position);
        if (crosses && is_across(s)) run_across(chip, s, l2b, &scratch->beats);
        stop = next_across(program, position, job->stop);
        bool busy = job->doing == RUNNING && (stop > position + 1 || has_local_work(s));
        for (int tile = first_tile; tile < stop_tile && busy; tile++)
            run_tile(chip, tile, program, position, stop, scratch);
    }
}

static void phase(Job *job, Team *team, int doing, ptrdiff_t first, ptrdiff_t stop) {
    job->doing = doing, job->first = first, job->stop = stop;
    run_phase(team);
}

/* Where an L2B is split between tasks, what crosses it needs phases of its own. */
static void run_split(Job *job, Team *team, ptrdiff_t first, ptrdiff_t stop) {
    while (first < stop) {
        ptrdiff_t busy = first;
        bool crosses = false;
        for (; busy < stop; busy++) {
            crosses |= is_across(statement_at(&job->program, busy));
            if (has_local_work(statement_at(&job->program, busy))) break;
        }
        if (crosses) phase(job, team, CROSSING, first, busy < stop ? busy + 1 : stop);
        if (busy == stop) return;
        first = next_across(&job->program, busy, stop);
        phase(job, team, RUNNING, busy, first);
    }
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* An MV or an op of the DAR that needs the whole chip at rest. It is a phase by itself. */
static bool is_global(const Statement *s) { return s->chip_ops && !is_inbound(s); }

/* The end of the phase that begins at `first`, which is `first` itself if that cannot run. */
static ptrdiff_t prepare_phase(Job *job, Team *team, ptrdiff_t first, ptrdiff_t stop) {
    ptrdiff_t end = first;
    Blocks *blocks = &job->blocks;
    begin_phase(blocks, first);
    while (end < stop && end - first < LONGEST_PHASE) {
        const Statement *s = statement_at(&job->program, end);
        if (is_global(s) && end > first) break;
        if (s->chip_ops && !provide_pages(&job->chip, s)) break;
        if (s->multiplies && job->checks_blocks
            && !admit_product(blocks, &job->chip, &job->program, end))
            break;
        end++;
        if (is_global(s)) break;
    }
    if (!blocks->check_count) return end;
    atomic_store(&job->passed, blocks->check_count);
    phase(job, team, CHECKING, first, end);
    int passed = atomic_load(&job->passed);
    return passed < blocks->check_count ? blocks->checks[passed].position : end;
}

/* Returns the position that it has reached. */
static ptrdiff_t run(Job *job, Team *team, ptrdiff_t position, ptrdiff_t stop) {
    double start = now();
    do {
        ptrdiff_t first = position;
        position = prepare_phase(job, team, first, stop);
        if (position == first) break;
        const Statement *s = statement_at(&job->program, first);
        if (is_global(s)) run_chip_ops(&job->chip, s, &team->scratch->beats, job->buffer);
        for (; first < position; first++) { /* a phase of nothing but waits wakes no thread */
            s = statement_at(&job->program, first);
            if (has_local_work(s) || is_across(s)) break;
        }
        if (first < position && job->parts == 1) phase(job, team, RUNNING, first, position);
        else run_split(job, team, first, position);
    } while (position < stop && fabs(now() - start) < SLICE_SECONDS);
    return position;
}
