/* Runs statements on the whole simulated chip.
 *
 * Each L1B runs as far as it can by itself, while its data is in the cache. All meet before an MV
 * and before a matrix product. There the loop can stop, with every earlier statement done and
 * nothing of this one, and leave a missing page or a malformed block to the interpreter. */

#include <time.h>

enum { LONGEST_PHASE = 256 };             /* statements */
static const double SLICE_SECONDS = 0.05; /* then Python shows progress and sees Ctrl-C */

typedef struct {
    Chip *chip;
    Program program;
    int parts; /* the tasks of an L2B */
    /* What the current phase does. */
    enum { CHECKING, CROSSING, RUNNING } doing;
    ptrdiff_t first, stop;
    atomic_bool malformed;
} Job;

static bool is_across(const Statement *s) { return s->reach == UP || s->reach == CAST; }

/* The first position after `first` that the L1Bs of an L2B must reach together, or `stop`. */
static ptrdiff_t next_across(const Program *program, ptrdiff_t first, ptrdiff_t stop) {
    while (++first < stop && !is_across(statement_at(program, first))) {
    }
    return first;
}

static void do_task(void *argument, int task, Scratch *scratch) {
    Job *job = argument;
    Chip *chip = job->chip;
    const Program *program = &job->program;
    int l2b = task / job->parts, part = task % job->parts, tiles = chip->l1b_count;
    int first_tile = l2b * tiles + part * tiles / job->parts;
    int stop_tile = l2b * tiles + (part + 1) * tiles / job->parts;
    if (job->doing == CHECKING) {
        for (int tile = first_tile; tile < stop_tile; tile++)
            if (meets_malformed(chip, tile, statement_at(program, job->first), scratch))
                atomic_store(&job->malformed, true);
        return;
    }
    bool crosses = job->parts == 1 || (job->doing == CROSSING && part == 0);
    for (ptrdiff_t position = job->first, stop; position < job->stop; position = stop) {
        const Statement *s = statement_at(program, position);
        if (crosses && is_across(s)) run_across(chip, s, l2b);
        stop = next_across(program, position, job->stop);
        for (int tile = first_tile; tile < stop_tile && job->doing == RUNNING; tile++)
            run_tile(chip, tile, program, position, stop, scratch);
    }
}

static void phase(Job *job, Team *team, int doing, ptrdiff_t first, ptrdiff_t stop,
                  Scratch *scratch) {
    job->doing = doing, job->first = first, job->stop = stop;
    run_phase(team, scratch);
}

/* Where an L2B is split between tasks, what crosses it needs phases of its own. */
static void run_split(Job *job, Team *team, ptrdiff_t first, ptrdiff_t stop, Scratch *scratch) {
    while (first < stop) {
        ptrdiff_t busy = first;
        bool crosses = false;
        for (; busy < stop; busy++) {
            crosses |= is_across(statement_at(&job->program, busy));
            if (has_local_work(statement_at(&job->program, busy))) break;
        }
        if (crosses) phase(job, team, CROSSING, first, busy < stop ? busy + 1 : stop, scratch);
        if (busy == stop) return;
        first = next_across(&job->program, busy, stop);
        phase(job, team, RUNNING, busy, first, scratch);
    }
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Returns the position that it has reached. `buffer` holds what an MV moves. */
static ptrdiff_t run(Job *job, Team *team, ptrdiff_t position, ptrdiff_t stop, bool checks_blocks,
                     u32 *buffer) {
    Scratch scratch;
    double start = now();
    do {
        const Statement *s = statement_at(&job->program, position);
        if (s->multiplies && checks_blocks) {
            phase(job, team, CHECKING, position, position + 1, &scratch);
            if (atomic_load(&job->malformed)) break;
        }
        if (s->chip_ops && !run_chip_ops(job->chip, s, buffer)) break;
        ptrdiff_t first = position;
        bool busy = false;
        do {
            busy |= s->ops || s->reach != LOCAL;
            if (++position == stop || position - first == LONGEST_PHASE) break;
            s = statement_at(&job->program, position);
        } while (!s->chip_ops && !(s->multiplies && checks_blocks));
        if (busy && job->parts == 1) phase(job, team, RUNNING, first, position, &scratch);
        else if (busy) run_split(job, team, first, position, &scratch);
    } while (position < stop && fabs(now() - start) < SLICE_SECONDS);
    return position;
}
