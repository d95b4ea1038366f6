/* Threads that share the tasks of one phase after another.
 *
 * Whoever claims a task does it, and each prefers its own, whose data is in its cache. So a phase
 * never waits for a thread that the system is not running, unless that has begun a task. */

#include <fenv.h>
#include <stdatomic.h>

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOMINMAX
#include <windows.h>
static void give_way(void) { SwitchToThread(); }
#else
#include <sched.h>
static void give_way(void) { sched_yield(); }
#endif

enum { MOST_TASKS = 64, SPINS = 4000, LINE = 128, DISBANDED = -1 };

/* With a cache line of its own. */
typedef struct {
    atomic_int value;
    char padding[LINE - sizeof(atomic_int)];
} Counter;

typedef void Task(void *job, int task, Scratch *scratch);

typedef struct {
    Counter phase, finished, joined, references;
    Counter claimed[MOST_TASKS]; /* the last phase in which each task was taken */
    int threads, tasks;
    Task *task;
    void *job;        /* only a thread that holds a task may look at it */
    Scratch *scratch; /* of each thread; it follows the team in memory */
} Team;

/* The arithmetic needs rounding to nearest, subnormals and no traps, whatever another library has
 * set for this thread. Returns what it had. */
static fenv_t reset_floats(void) {
    fenv_t before;
    fegetenv(&before);
    fesetenv(FE_DFL_ENV);
    return before;
}

static void await_change(Counter *counter, int seen) {
    for (int spins = 0; atomic_load_explicit(&counter->value, memory_order_acquire) == seen;) {
        if (spins < SPINS) spins++;
        else give_way();
    }
}

static void take_tasks(Team *team, int thread, int phase) {
    int done = 0, own = thread * team->tasks / team->threads;
    int others = team->tasks - ((thread + 1) * team->tasks / team->threads - own);
    for (int k = 0; k < team->tasks; k++) {
        /* Its own from the front, then those of others from the back. */
        int offset = k < team->tasks - others ? k : 2 * team->tasks - others - 1 - k;
        int task = (own + offset) % team->tasks, last = phase - 1;
        atomic_int *claim = &team->claimed[task].value;
        if (atomic_load_explicit(claim, memory_order_relaxed) == last
            && atomic_compare_exchange_strong(claim, &last, phase)) {
            team->task(team->job, task, &team->scratch[thread]);
            done++;
        }
    }
    if (done) atomic_fetch_add(&team->finished.value, done);
}

/* The last one to leave frees the team, so that the leader waits for nobody. */
static void leave(Team *team) {
    if (atomic_fetch_sub(&team->references.value, 1) == 1) free(team);
}

static void follow(void *argument) {
    Team *team = argument;
    reset_floats();
    int thread = atomic_fetch_add(&team->joined.value, 1) + 1;
    for (int phase = 0; phase != DISBANDED;) {
        if (phase) take_tasks(team, thread, phase);
        await_change(&team->phase, phase);
        phase = atomic_load(&team->phase.value);
    }
    leave(team);
}

/* Starts the other threads. One that the system refuses only leaves its tasks to the rest. */
static Team *new_team(int threads, int tasks, Task *task, void *job) {
    Team *team = malloc(sizeof(Team) + LINE + threads * sizeof(Scratch));
    if (!team) return NULL;
    memset(team, 0, sizeof(Team));
    team->scratch = (Scratch *)((char *)(team + 1) + (0 - (uintptr_t)(team + 1)) % LINE);
    team->threads = threads, team->tasks = tasks, team->task = task, team->job = job;
    atomic_store(&team->references.value, threads);
    for (int k = 1; k < threads; k++)
        if (PyThread_start_new_thread(follow, team) == (unsigned long)-1) leave(team);
    return team;
}

/* Has every task done once. Only the thread that made the team calls this. */
static void run_phase(Team *team) {
    atomic_store(&team->finished.value, 0);
    take_tasks(team, 0, atomic_fetch_add(&team->phase.value, 1) + 1);
    for (int done; (done = atomic_load(&team->finished.value)) < team->tasks;)
        await_change(&team->finished, done);
}

static void disband(Team *team) {
    atomic_store(&team->phase.value, DISBANDED);
    leave(team);
}
