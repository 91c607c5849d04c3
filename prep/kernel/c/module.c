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

/* What a job holds of Python's objects. */
typedef struct {
    Py_buffer source, out;
    Input input;
    float scaling[6];
} Held;

static bool read_input(const Py_buffer *view, Input *input) {
    if (has_format(view, "B") && view->ndim == 1 && view->strides[0] == 1) {
        *input = (Input){view->buf, view->len, 0, 0};
        return true;
    }
    if (has_format(view, "B") && view->ndim == 3 && view->len && view->shape[2] == 3 &&
        view->strides[2] == 1 && (view->strides[1] == 3 || view->shape[1] == 1)) {
        *input = (Input){view->buf, view->strides[0], side_of(view->shape[0]), side_of(view->shape[1])};
        return true;
    }
    PyErr_SetString(PyExc_ValueError, "A source must be a JPEG's bytes or rows of RGB pixels.");
    return false;
}

/* False, with an exception, if the tuple is not as _native.pyi says. */
static bool open_job(PyObject *tuple, Job *job, Held *held) {
    PyObject *source, *steps;
    float *scaling = held->scaling;
    if (!PyArg_ParseTuple(tuple, "OSO&|(fff)(fff)", &source, &steps, writable_array, &held->out, scaling,
                          scaling + 1, scaling + 2, scaling + 3, scaling + 4, scaling + 5) ||
        PyObject_GetBuffer(source, &held->source, PyBUF_RECORDS_RO) ||
        !read_input(&held->source, &held->input))
        return false;
    bool is_scaled = PyTuple_Size(tuple) == 5;
    const Py_buffer *out = &held->out;
    if (!has_format(out, is_scaled ? "f" : "B") || out->ndim != 3 || out->shape[0] != 3) {
        PyErr_SetString(PyExc_ValueError, "A result must be three planes, of floats if it is scaled.");
        return false;
    }
    job->steps = (const double *)PyBytes_AsString(steps);
    job->count = (size_t)PyBytes_Size(steps) / sizeof(double);
    job->output = (Output){out->buf, side_of(out->shape[1]), side_of(out->shape[2]),
                           is_scaled ? scaling : NULL, scaling + 3};
    return true;
}

static void run_all(Scratch *scratch, Job *jobs, const Held *held, Py_ssize_t count) {
    for (Py_ssize_t first = 0, stop = 1; first < count; first = stop++) {
        while (stop < count && held[stop].source.obj == held[first].source.obj)
            stop++;
        run_jobs(scratch, held[first].input, jobs + first, (size_t)(stop - first));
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
static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *tuples, *declined = NULL;
    if (!PyArg_ParseTuple(arguments, "OO!", &capsule, &PyTuple_Type, &tuples))
        return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, SCRATCH);
    if (!scratch)
        return NULL;
    Py_ssize_t count = PyTuple_Size(tuples), opened = 0;
    Job *jobs = calloc((size_t)count + 1, sizeof *jobs);
    Held *held = calloc((size_t)count + 1, sizeof *held);
    if (!jobs || !held) {
        free(jobs), free(held);
        return PyErr_NoMemory();
    }
    while (opened < count && open_job(PyTuple_GetItem(tuples, opened), jobs + opened, held + opened))
        opened++;
    if (opened == count) {
        Py_BEGIN_ALLOW_THREADS
        run_all(scratch, jobs, held, count);
        Py_END_ALLOW_THREADS
        declined = list_declined(jobs, count);
    }
    for (Py_ssize_t i = 0; i < count; i++) /* A view that was never filled is passed over. */
        PyBuffer_Release(&held[i].source), PyBuffer_Release(&held[i].out);
    free(jobs), free(held);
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

/* The bytes of a file that lies in the scratch, or None if it was declined. */
static PyObject *file_from(Scratch *scratch, Outcome outcome, const Input *file) {
    PyObject *result = outcome == DONE       ? PyBytes_FromStringAndSize((const char *)file->data, file->size)
                       : outcome == DECLINED ? Py_NewRef(Py_None)
                                             : PyErr_NoMemory();
    scratch_trim(scratch);
    return result;
}

static PyObject *encode_jpeg(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *result = NULL;
    Py_buffer head, pixels;
    if (!PyArg_ParseTuple(arguments, "Oy*y*", &capsule, &head, &pixels))
        return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, SCRATCH);
    if (scratch) {
        Input file;
        Outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome =
            encode(scratch, (Input){head.buf, head.len, 0, 0}, pixels.buf, (size_t)pixels.len / 4, &file);
        Py_END_ALLOW_THREADS
        result = file_from(scratch, outcome, &file);
    }
    PyBuffer_Release(&head), PyBuffer_Release(&pixels);
    return result;
}

/* The view as rows of grey pixels. It has no data if it is none, or is empty. */
static Plane plane_of(const Py_buffer *view) {
    if (!has_format(view, "B") || view->ndim != 2 || !view->len ||
        MAX(view->shape[0], view->shape[1]) > INT_MAX)
        return (Plane){0};
    return (Plane){view->buf, (int)view->shape[1], (int)view->shape[0], (int)view->shape[1]};
}

static PyObject *transcode_jpeg(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *result = NULL;
    Py_buffer data, head, luma;
    int reduction;
    double edges[4];
    if (!PyArg_ParseTuple(arguments, "Oy*i(dddd)y*O&", &capsule, &data, &reduction, edges, edges + 1,
                          edges + 2, edges + 3, &head, writable_array, &luma))
        return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, SCRATCH);
    if (scratch) {
        Input file;
        Outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = transcode(scratch, (Input){data.buf, data.len, 0, 0}, reduction, edges,
                            (Input){head.buf, head.len, 0, 0}, plane_of(&luma), &file);
        Py_END_ALLOW_THREADS
        result = file_from(scratch, outcome, &file);
    }
    PyBuffer_Release(&data), PyBuffer_Release(&head), PyBuffer_Release(&luma);
    return result;
}

static PyObject *mix(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer lights, coding, from, to;
    if (!PyArg_ParseTuple(arguments, "y*y*y*O&", &lights, &coding, &from, writable_array, &to))
        return NULL;
    bool fits = lights.len == sizeof(Lights) && coding.len == LIGHT_STEPS && from.len == to.len;
    if (fits) {
        Py_BEGIN_ALLOW_THREADS
        mix_lights(lights.buf, coding.buf, from.buf, to.buf, (size_t)to.len / 4);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&lights), PyBuffer_Release(&coding), PyBuffer_Release(&from), PyBuffer_Release(&to);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "An array has the wrong size.");
}

static PyObject *to_grey(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer pixels, out;
    Py_ssize_t width, channels;
    int halvings;
    if (!PyArg_ParseTuple(arguments, "y*nniO&", &pixels, &width, &channels, &halvings, writable_array, &out))
        return NULL;
    Plane grey = plane_of(&out);
    bool fits = grey.data && (channels == 1 || channels == 4) && 0 <= halvings && halvings <= MOST_HALVINGS &&
                grey.width <= width >> halvings && grey.height <= pixels.len / channels / width >> halvings;
    if (fits) {
        Py_BEGIN_ALLOW_THREADS
        reduce_to_grey(pixels.buf, (size_t)width, (size_t)channels, halvings, grey);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&pixels), PyBuffer_Release(&out);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "An array has the wrong size.");
}

static PyObject *survey_grey(PyObject *Py_UNUSED(module), PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT))
        return NULL;
    Plane grey = plane_of(&view);
    Survey found = grey.data ? survey(grey) : (Survey){0};
    PyBuffer_Release(&view);
    if (!grey.data)
        return PyErr_Format(PyExc_ValueError, "An array has the wrong size.");
    double(*by)[2] = found.changes;
    return Py_BuildValue("iii[(dd)(dd)(dd)(dd)]", found.darkest, found.median, found.lightest, by[0][0],
                         by[0][1], by[1][0], by[1][1], by[2][0], by[2][1], by[3][0], by[3][1]);
}

static PyObject *histogram(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer bytes;
    int64_t counts[256] = {0};
    if (!PyArg_ParseTuple(arguments, "y*", &bytes))
        return NULL;
    count_bytes(bytes.buf, (size_t)bytes.len, counts);
    PyBuffer_Release(&bytes);
    return PyBytes_FromStringAndSize((const char *)counts, sizeof counts);
}

static PyMethodDef FUNCTIONS[] = {
    {"new_scratch", new_scratch, METH_NOARGS, NULL},   {"run", run, METH_VARARGS, NULL},
    {"shrink", shrink_jpeg, METH_VARARGS, NULL},       {"encode", encode_jpeg, METH_VARARGS, NULL},
    {"transcode", transcode_jpeg, METH_VARARGS, NULL}, {"mix_lights", mix, METH_VARARGS, NULL},
    {"reduce_to_grey", to_grey, METH_VARARGS, NULL},   {"survey", survey_grey, METH_O, NULL},
    {"histogram", histogram, METH_VARARGS, NULL},      {0},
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
