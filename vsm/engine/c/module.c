/* vsm.engine._native: the native engine. This file takes the arguments of native.py apart.
 * avx2.c and avx512.c build it again under other names, for newer x86 CPUs. */

#ifndef MODULE
#define MODULE PyInit__native
#endif

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

/* In this order: each builds on those before it. */
#include "../../arith/c/kernels.h"
#include "packed.h"
#include "chip.h"
#include "pages.h"
#include "transfers.h"
#include "ports.h"
#include "step.h"
#include "checks.h"
#include "team.h"
#include "loop.h"

/* The buffers that a call has borrowed. */
typedef struct {
    Py_buffer views[3 * SPACE_COUNT + 2];
    int count;
} Borrowed;

static bool refuse(const char *what) {
    if (!PyErr_Occurred()) PyErr_Format(PyExc_ValueError, "the %s do not fit the engine", what);
    return false;
}

/* The memory of an object that holds at least `count` words. */
static void *borrow(Borrowed *borrowed, PyObject *object, int access, ptrdiff_t count) {
    Py_buffer *view = &borrowed->views[borrowed->count];
    if (PyObject_GetBuffer(object, view, access) < 0) return NULL;
    borrowed->count++;
    return view->len / 4 >= count ? view->buf : NULL;
}

/* None, or what `_space` of native.py gives. The length of each array is checked. */
static bool read_space(Borrowed *borrowed, PyObject *given, int index, Space *space) {
    if (given == Py_None) return true;
    PyObject *data, *slots = NULL, *used = NULL;
    Py_ssize_t words, capacity = 0;
    int members, blank = 0;
    if (!PyArg_ParseTuple(given, "Oin|OOnpIIII", &data, &members, &words, &slots, &used, &capacity,
                          &blank, &space->salt, &space->unique, &space->tame, &space->alike))
        return false;
    space->words = words, space->capacity = capacity, space->blank = blank;
    ptrdiff_t all = members * space->words * (index < SPACE_bi ? COLUMNS : 1);
    space->data = borrow(borrowed, data, PyBUF_WRITABLE, used ? (capacity + 1) * PAGE_WORDS : all);
    if (!used || !space->data) return space->data != NULL;
    space->slots = borrow(borrowed, slots, PyBUF_WRITABLE, all / PAGE_WORDS);
    space->used = space->slots ? borrow(borrowed, used, PyBUF_WRITABLE, capacity + 1) : NULL;
    return space->used != NULL;
}

static bool read_chip(Borrowed *borrowed, PyObject *spaces, const char *l2bs, const char *l1bs,
                      Chip *chip) {
    if (chip->l2b_count < 1 || chip->l2b_count > MOST_L2BS || chip->l1b_count < 1
        || chip->l1b_count > L1BS || PyTuple_Size(spaces) != SPACE_COUNT)
        return refuse("levels");
    for (int k = 0; k < L1BS; k++) chip->position[k] = NONE;
    for (int k = 0; k < chip->l2b_count; k++) chip->l2bs[k] = l2bs[k] & (MOST_L2BS - 1);
    for (int k = 0; k < chip->l1b_count; k++)
        chip->position[chip->l1bs[k] = l1bs[k] & (L1BS - 1)] = k;
    for (int k = 0; k < SPACE_COUNT; k++)
        if (!read_space(borrowed, PyTuple_GetItem(spaces, k), k, &chip->spaces[k]))
            return refuse("arrays");
    for (int tile = 0; tile < chip->l2b_count * chip->l1b_count; tile++)
        for (int k = 0; k < FORWARDS; k++) {
            Row *home = chip->spaces[SPACE_mauf + k].data ? rows_of(chip, SPACE_mauf + k, tile) : 0;
            chip->tiles[tile].forwards[k] = (Forward){(Row(*)[WORDS])home, WORDS, WORDS};
        }
    return true;
}

static PyObject *py_run(PyObject *module, PyObject *args) {
    PyObject *spaces, *code, *starts;
    const char *l2bs, *l1bs;
    Py_ssize_t l2b_count, l1b_count, position, stop;
    int threads, checks_blocks;
    if (!PyArg_ParseTuple(args, "O!y#y#OOnnip", &PyTuple_Type, &spaces, &l2bs, &l2b_count, &l1bs,
                          &l1b_count, &code, &starts, &position, &stop, &threads, &checks_blocks))
        return NULL;
    Job *job = malloc(sizeof(Job));
    if (!job) return PyErr_NoMemory();
    Borrowed borrowed = {.count = 0};
    Chip *chip = &job->chip;
    *chip = (Chip){.l2b_count = (int)l2b_count, .l1b_count = (int)l1b_count, .tiles = job->tiles};
    Program *program = &job->program;
    program->code = borrow(&borrowed, code, PyBUF_SIMPLE, 0);
    program->starts = program->code ? borrow(&borrowed, starts, PyBUF_SIMPLE, stop) : NULL;
    bool fits = program->starts && 0 <= position && position < stop && threads > 0
                    ? read_chip(&borrowed, spaces, l2bs, l1bs, chip)
                    : refuse("positions");
    Team *team = NULL;
    if (fits) {
        job->checks_blocks = checks_blocks, job->parts = 1;
        while (2 * job->parts * chip->l2b_count <= threads && 2 * job->parts <= chip->l1b_count)
            job->parts *= 2;
        int tasks = job->parts * chip->l2b_count;
        team = new_team(threads < tasks ? threads : tasks, tasks, do_task, job);
    }
    if (team) {
        PyThreadState *python = PyEval_SaveThread();
        fenv_t floats = reset_floats();
        position = run(job, team, position, stop);
        fesetenv(&floats);
        disband(team);
        PyEval_RestoreThread(python);
    }
    free(job);
    while (borrowed.count) PyBuffer_Release(&borrowed.views[--borrowed.count]);
    return team ? PyLong_FromSsize_t(position) : fits ? PyErr_NoMemory() : NULL;
}

/* The builds that this CPU can run beside the plain one, the fastest first. */
static PyObject *py_levels(PyObject *module, PyObject *unused) {
#if defined(__x86_64__) && defined(__GNUC__)
#define HAS __builtin_cpu_supports
    bool avx2 = HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2");
    if (avx2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
        return Py_BuildValue("(ss)", "avx512", "avx2");
    if (avx2) return Py_BuildValue("(s)", "avx2");
#endif
    return PyTuple_New(0);
}

static PyMethodDef methods[] = {{"run", py_run, METH_VARARGS, NULL},
                                {"levels", py_levels, METH_NOARGS, NULL},
                                {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

/* What the numbers in packed statements mean here, so that Python can tell a stale build. */
#define AS_NAME(name) #name " "
static const char NAMES[] =
    KINDS(AS_NAME) SPACES(AS_NAME) ALU_FUNCTIONS(AS_NAME) ALU_FLAGS(AS_NAME) REDUCTIONS(AS_NAME);

PyMODINIT_FUNC MODULE(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
#ifdef Py_GIL_DISABLED
    /* The module keeps no state. Unless told so, Python takes the GIL back and warns on stderr. */
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    PyObject *layout =
        Py_BuildValue("snnnn", NAMES, (Py_ssize_t)sizeof(Statement), (Py_ssize_t)sizeof(Op),
                      (Py_ssize_t)sizeof(Write), (Py_ssize_t)sizeof(Access));
    if (!layout || PyModule_AddObjectRef(module, "LAYOUT", layout) < 0) Py_CLEAR(module);
    Py_XDECREF(layout);
    return module;
}
