/* The kernel as the Python module `prep.kernel._native`, which _native.pyi describes. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

static const char SCRATCH[] = "prep.kernel.scratch";

static void drop_scratch(PyObject *capsule) {
    Scratch *scratch = PyCapsule_GetPointer(capsule, SCRATCH);
    scratch_free(scratch);
    free(scratch);
}

static PyObject *new_scratch(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    Scratch *scratch = calloc(1, sizeof *scratch);
    if (!scratch)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(scratch, SCRATCH, drop_scratch);
    if (!capsule)
        free(scratch);
    return capsule;
}

/* A converter for "O&", which also has Python release the view if a later argument is wrong. */
static int writable_array(PyObject *object, void *view) {
    if (!object) {
        PyBuffer_Release(view);
        return 1;
    }
    int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE;
    return PyObject_GetBuffer(object, view, flags) ? 0 : Py_CLEANUP_SUPPORTED;
}

static bool has_format(const Py_buffer *view, const char *format) { return !strcmp(view->format, format); }

/* A side that no picture of the kernel has becomes one that it declines. */
static int side_of(Py_ssize_t length) { return (int)CLAMP(length, 0, LONGEST_SIDE + 1); }

typedef struct {
    Py_buffer view;
    Input input;
    const double *steps;
    size_t count;
    Outcome outcome;
} Job;

/* False, with an exception, unless the source is bytes or rows of RGB pixels. */
static bool open_job(Job *job, PyObject *source, PyObject *steps) {
    char *numbers;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(steps, &numbers, &size) ||
        PyObject_GetBuffer(source, &job->view, PyBUF_RECORDS_RO))
        return false;
    job->steps = (const double *)numbers, job->count = (size_t)size / sizeof(double);
    const Py_buffer *view = &job->view;
    if (has_format(view, "B") && view->ndim == 1 && view->strides[0] == 1) {
        job->input = (Input){view->buf, view->len, 0, 0};
        return true;
    }
    if (has_format(view, "B") && view->ndim == 3 && view->len && view->shape[2] == 3 &&
        view->strides[2] == 1 && (view->strides[1] == 3 || view->shape[1] == 1)) {
        job->input = (Input){view->buf, view->strides[0], side_of(view->shape[0]), side_of(view->shape[1])};
        return true;
    }
    PyErr_SetString(PyExc_ValueError, "A source must be a JPEG's bytes or rows of RGB pixels.");
    return false;
}

static void run_jobs(Scratch *scratch, Job *jobs, const Py_buffer *batch, const float *scaling) {
    for (Py_ssize_t i = 0; i < batch->shape[0]; i++) {
        Output output = {(char *)batch->buf + i * batch->strides[0], side_of(batch->shape[2]),
                         side_of(batch->shape[3]), scaling, scaling ? scaling + 3 : NULL};
        jobs[i].outcome = run_steps(scratch, jobs[i].input, jobs[i].steps, jobs[i].count, output);
    }
    scratch_trim(scratch);
}

static PyObject *list_declined(const Job *jobs, Py_ssize_t count) {
    PyObject *declined = PyList_New(0);
    for (Py_ssize_t i = 0; declined && i < count; i++) {
        if (jobs[i].outcome == DONE)
            continue;
        PyObject *number = jobs[i].outcome == NO_MEMORY ? PyErr_NoMemory() : PyLong_FromSsize_t(i);
        if (!number || PyList_Append(declined, number))
            Py_CLEAR(declined);
        Py_XDECREF(number);
    }
    return declined;
}

/* Tuples and bytes cannot change, so they are safe to read without the GIL. */
static PyObject *run_batch(Scratch *scratch, PyObject *sources, PyObject *steps, const Py_buffer *batch,
                           const float *scaling) {
    Py_ssize_t count = PyTuple_Size(sources), opened = 0;
    if (!has_format(batch, scaling ? "f" : "B") || batch->ndim != 4 || batch->shape[1] != 3 ||
        batch->shape[0] != count || PyTuple_Size(steps) != count)
        return PyErr_Format(PyExc_ValueError,
                            "The batch must have three planes of the right type for each source.");
    Job *jobs = calloc((size_t)count + 1, sizeof *jobs);
    if (!jobs)
        return PyErr_NoMemory();
    while (opened < count &&
           open_job(jobs + opened, PyTuple_GetItem(sources, opened), PyTuple_GetItem(steps, opened)))
        opened++;
    PyObject *declined = NULL;
    if (opened == count) {
        Py_BEGIN_ALLOW_THREADS
        run_jobs(scratch, jobs, batch, scaling);
        Py_END_ALLOW_THREADS
        declined = list_declined(jobs, count);
    }
    for (Py_ssize_t i = 0; i < count; i++)
        PyBuffer_Release(&jobs[i].view); /* which passes over one that was never filled */
    free(jobs);
    return declined;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *sources, *steps;
    Py_buffer batch;
    float scaling[6];
    if (!PyArg_ParseTuple(arguments, "OO!O!O&|(fff)(fff)", &capsule, &PyTuple_Type, &sources, &PyTuple_Type,
                          &steps, writable_array, &batch, scaling, scaling + 1, scaling + 2, scaling + 3,
                          scaling + 4, scaling + 5))
        return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, SCRATCH);
    PyObject *declined =
        scratch ? run_batch(scratch, sources, steps, &batch, PyTuple_Size(arguments) == 6 ? scaling : NULL)
                : NULL;
    PyBuffer_Release(&batch);
    return declined;
}

static PyObject *shrink_jpeg(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *result = NULL;
    Py_buffer data, pixels;
    int reduction;
    double edges[4];
    if (!PyArg_ParseTuple(arguments, "Oy*i(dddd)O&", &capsule, &data, &reduction, edges, edges + 1, edges + 2,
                          edges + 3, writable_array, &pixels))
        return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, SCRATCH);
    if (scratch && (!has_format(&pixels, "B") || pixels.ndim != 3)) {
        PyErr_SetString(PyExc_ValueError, "The pixels must be bytes by row, column and channel.");
    } else if (scratch) {
        Output output = {pixels.buf, side_of(pixels.shape[0]), side_of(pixels.shape[1]), NULL, NULL};
        Outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = shrink(scratch, (Input){data.buf, data.len, 0, 0}, reduction, edges, output,
                         side_of(pixels.shape[2]));
        scratch_trim(scratch);
        Py_END_ALLOW_THREADS
        result = outcome == NO_MEMORY ? PyErr_NoMemory() : PyBool_FromLong(outcome == DONE);
    }
    PyBuffer_Release(&data);
    PyBuffer_Release(&pixels);
    return result;
}

static PyMethodDef FUNCTIONS[] = {
    {"new_scratch", new_scratch, METH_NOARGS, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"shrink", shrink_jpeg, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "prep.kernel._native", .m_methods = FUNCTIONS};

/* Everything else is compiled for AVX2. This alone runs on any x86-64, and lets nothing else run on an older
 * one. */
__attribute__((target("arch=x86-64"))) PyMODINIT_FUNC PyInit__native(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2")) {
        PyErr_SetString(PyExc_ImportError, "this CPU lacks AVX2");
        return NULL;
    }
    tabulate_filters();
    return PyModule_Create(&MODULE);
}
