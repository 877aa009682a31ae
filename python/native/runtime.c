/* Settings, precompiling and diagnostics. All that may wait for a compiler, the disk or the driver
 * runs without the GIL. */
#include "binding.h"

#include <string.h>

static PyObject *ask(bool (*question)(void)) {
    PyThreadState *thread = PyEval_SaveThread();
    const bool answer = question();
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(answer);
}

static PyObject *is_available(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    return ask(geok_is_available);
}

static PyObject *is_compiled(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    return ask(geok_is_compiled);
}

static PyObject *configure(PyObject *module, PyObject *args) {
    (void)module;
    const char *name;
    PyObject *value; /* bytes, since a path need not be UTF-8, or None */
    char *text = NULL;
    if (!PyArg_ParseTuple(args, "sO", &name, &value) ||
        (value != Py_None && PyBytes_AsStringAndSize(value, &text, NULL) != 0))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const geok_status status = geok_configure(name, text);
    PyEval_RestoreThread(thread);
    return geok_py_result(status);
}

static PyObject *preload(PyObject *module, PyObject *args) {
    (void)module;
    int index;
    const char *ops;
    if (!PyArg_ParseTuple(args, "iz", &index, &ops))
        return NULL;
    if (index < 0 || index > UINT16_MAX)
        return PyErr_Format(PyExc_ValueError, "preload: there is no GPU %d", index);
    PyThreadState *thread = PyEval_SaveThread();
    const geok_status status = geok_preload(GEOK_CUDA(index), ops);
    PyEval_RestoreThread(thread);
    return geok_py_result(status);
}

/* diagnostics(ops, json) -> (usable, report) */
static PyObject *diagnostics(PyObject *module, PyObject *args) {
    (void)module;
    geok_diagnostics_options options = GEOK_DIAGNOSTICS_OPTIONS_INIT;
    int json;
    if (!PyArg_ParseTuple(args, "zp", &options.ops, &json))
        return NULL;
    options.flags = json ? GEOK_DIAGNOSTICS_JSON : 0;
    char *report = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const geok_status status = geok_diagnostics(&options, &report);
    PyEval_RestoreThread(thread);
    if (!report)
        return geok_py_result(status);
    PyObject *text = PyUnicode_DecodeUTF8(report, (Py_ssize_t)strlen(report), "backslashreplace");
    geok_free_string(report);
    return text ? Py_BuildValue("ON", status == GEOK_OK ? Py_True : Py_False, text) : NULL;
}

typedef struct precompiling {
    PyThreadState *thread;
    PyObject *progress; /* or None */
    bool raised;
} precompiling;

/* Runs on the thread that called precompile(), so Ctrl-C stops it after the current kernels. */
static bool report_progress(const geok_precompile_result *so_far, const char *kernel,
                            const char *target, void *user) {
    precompiling *state = user;
    if (state->raised)
        return false;
    PyEval_RestoreThread(state->thread);
    if (PyErr_CheckSignals() == 0 && state->progress != Py_None) {
        const size_t done = so_far->compiled + so_far->cached + so_far->failed;
        PyObject *ignored = PyObject_CallFunction(state->progress, "nnss", (Py_ssize_t)done,
                                                  (Py_ssize_t)so_far->total, kernel, target);
        Py_XDECREF(ignored);
    }
    state->raised = PyErr_Occurred() != NULL;
    state->thread = PyEval_SaveThread();
    return !state->raised;
}

/* precompile(targets, ops, jobs, cuda_major, progress) -> the counts */
static PyObject *precompile(PyObject *module, PyObject *args) {
    (void)module;
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    precompiling state = {0};
    if (!PyArg_ParseTuple(args, "zziiO", &options.targets, &options.ops, &options.jobs,
                          &options.cuda_major, &state.progress))
        return NULL;
    options.progress = report_progress;
    options.user = &state;
    options.result = &result;
    state.thread = PyEval_SaveThread();
    const geok_status status = geok_precompile(&options);
    PyEval_RestoreThread(state.thread);
    if (state.raised)
        return NULL;
    if (status != GEOK_OK)
        return geok_py_result(status);
    return Py_BuildValue("{snsnsnsnsL}", "total", (Py_ssize_t)result.total, "compiled",
                         (Py_ssize_t)result.compiled, "cached", (Py_ssize_t)result.cached, "failed",
                         (Py_ssize_t)result.failed, "min_driver", (long long)result.min_driver);
}

PyMethodDef geok_py_runtime_methods[] = {{"is_available", is_available, METH_NOARGS, NULL},
                                         {"is_compiled", is_compiled, METH_NOARGS, NULL},
                                         {"configure", configure, METH_VARARGS, NULL},
                                         {"preload", preload, METH_VARARGS, NULL},
                                         {"diagnostics", diagnostics, METH_VARARGS, NULL},
                                         {"precompile", precompile, METH_VARARGS, NULL},
                                         {NULL, NULL, 0, NULL}};
