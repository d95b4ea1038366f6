/* vsm.arith._native: the C kernels, with the signatures of their numpy twins in kernels.py.
 * This file only unpacks arguments and checks that no kernel can leave its arrays. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#if defined(_MSC_VER)
#define restrict __restrict
#endif

/* In this order: each builds on those before it. */
#include "lanes.h"
#include "adder.h"
#include "mau.h"
#include "blocks.h"

enum { MOST_ARRAYS = 5 };

typedef struct {
    PyObject *object[MOST_ARRAYS];
    Py_buffer view[MOST_ARRAYS];
    Bus bus[MOST_ARRAYS];
    int held;
} Arrays;

/* Borrows the first `count` objects, the last `outputs` of them for writing. */
static int borrow(Arrays *arrays, int count, int outputs) {
    for (int k = 0; k < count; k++) {
        Py_buffer *view = &arrays->view[k];
        int access = k < count - outputs ? PyBUF_STRIDES : PyBUF_STRIDES | PyBUF_WRITABLE;
        if (PyObject_GetBuffer(arrays->object[k], view, access) < 0) return 0;
        arrays->held++;
        if (view->ndim != 3 || view->itemsize != 4 || (view->strides[2] != 4 && view->shape[2] > 1))
            return 0;
        arrays->bus[k] = (Bus){view->buf,      view->shape[0],       view->shape[1],
                               view->shape[2], view->strides[0] / 4, view->strides[1] / 4};
    }
    return 1;
}

/* Gives the arrays back and returns `result`, or raises if the call was not `valid`. */
static PyObject *finish(Arrays *arrays, int valid, PyObject *result) {
    while (arrays->held) PyBuffer_Release(&arrays->view[--arrays->held]);
    if (valid) return Py_NewRef(result);
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "the arrays do not fit the kernel");
    return NULL;
}

static int alike(const Bus *a, const Bus *b) { return a->cycles == b->cycles && a->pes == b->pes; }

static int is_result(const Bus *out) {
    return out->cycles == CYCLES && out->words == WORDS && out->pes % PES == 0;
}

#define OPERATION                                                                                  \
    "(Cppp"                                                                                        \
    "ii"                                                                                           \
    "ii)"
#define FIELDS_OF(op)                                                                              \
    &op.precision, &op.rounds, &op.negate_product, &op.negate_addend, &op.first, &op.last,         \
        &op.window.below, &op.window.above

static PyObject *py_vector_fma(PyObject *module, PyObject *args) {
    Arrays a;
    Operation op;
    PyObject **o = a.object;
    const Bus *bus = a.bus;
    a.held = 0;
    int valid = PyArg_ParseTuple(args, OPERATION "OOOO", FIELDS_OF(op), o, o + 1, o + 2, o + 3)
                && borrow(&a, 4, 1) && is_result(bus + 3) && alike(bus, bus + 3)
                && alike(bus + 1, bus + 3) && alike(bus + 2, bus + 3);
    if (valid) vector_fma(op, bus, bus + 1, bus + 2, bus + 3);
    return finish(&a, valid, Py_None);
}

static PyObject *py_matrix_fma(PyObject *module, PyObject *args) {
    Arrays a;
    Operation op;
    PyObject **o = a.object, *make_table;
    const Bus *bus = a.bus, *out = bus + 3, *marks = bus + 4;
    a.held = 0;
    int valid = PyArg_ParseTuple(args, OPERATION "OOOOOO", FIELDS_OF(op), o, o + 1, o + 2, o + 3,
                                 o + 4, &make_table)
                && borrow(&a, 5, 2) && is_result(out) && alike(bus + 1, out) && alike(bus + 2, out)
                && bus->cycles == PES * lane_count(op.precision) && bus->pes == out->pes
                && marks->cycles == CYCLES && marks->words == 1 && marks->pes * PES == out->pes;
    int status = valid ? matrix_fma(op, bus, bus + 1, bus + 2, out, marks, NULL) : 0;
    if (status == NEEDS_TABLE) {
        PyObject *table = PyObject_CallNoArgs(make_table);
        Py_buffer view;
        valid = table && PyObject_GetBuffer(table, &view, PyBUF_SIMPLE) == 0;
        if (valid) {
            valid = view.len == 3 * 512 * 512;
            if (valid) status = matrix_fma(op, bus, bus + 1, bus + 2, out, marks, view.buf);
            PyBuffer_Release(&view);
        }
        Py_XDECREF(table);
    }
    return finish(&a, valid, status == MALFORMED ? Py_True : Py_False);
}

static PyObject *py_to_blocks(PyObject *module, PyObject *args) {
    Arrays a;
    int precision, keep, extended;
    a.held = 0;
    int valid =
        PyArg_ParseTuple(args, "CipOO", &precision, &keep, &extended, a.object, a.object + 1)
        && borrow(&a, 2, 1) && is_result(a.bus + 1) && alike(a.bus, a.bus + 1);
    if (valid) to_blocks(precision, keep, extended, a.bus, a.bus + 1);
    return finish(&a, valid, Py_None);
}

static PyObject *py_add_fours(PyObject *module, PyObject *args) {
    Arrays a;
    Py_ssize_t l1bs;
    const Bus *x = a.bus, *out = a.bus + 1;
    a.held = 0;
    int valid = PyArg_ParseTuple(args, "nOO", &l1bs, a.object, a.object + 1) && borrow(&a, 2, 1)
                && l1bs > 0 && l1bs <= TILE && out->pes % l1bs == 0 && x->pes == 4 * out->pes
                && x->cycles == out->cycles;
    if (valid) add_fours(l1bs, x, out);
    return finish(&a, valid, Py_None);
}

static PyObject *py_blend(PyObject *module, PyObject *args) {
    Arrays a;
    const char *selectors;
    Py_ssize_t length;
    const Bus *flags = a.bus, *bus = a.bus + 1, *target = a.bus + 2;
    a.held = 0;
    int valid =
        PyArg_ParseTuple(args, "y#OOO", &selectors, &length, a.object, a.object + 1, a.object + 2)
        && borrow(&a, 3, 1) && alike(flags, target) && alike(bus, target) && flags->words == 1
        && target->words <= bus->words && 2 * target->words <= length;
    if (valid) blend((const uint8_t *)selectors, flags, bus, target);
    return finish(&a, valid, Py_None);
}

static PyMethodDef methods[] = {
    {"vector_fma", py_vector_fma, METH_VARARGS, NULL},
    {"matrix_fma", py_matrix_fma, METH_VARARGS, NULL},
    {"to_blocks", py_to_blocks, METH_VARARGS, NULL},
    {"add_fours", py_add_fours, METH_VARARGS, NULL},
    {"blend", py_blend, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    /* The kernels keep no state. Unless told so, Python takes the GIL back and warns on stderr. */
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
