/* One op call: keyword arguments into the args struct, then torch's stream and workspace, then the
 * library, which does the validating. */
#include "binding.h"

#include <string.h>

typedef struct call {
    geok_py_op *op;
    _Alignas(max_align_t) char args[GEOK_PY_MAX_ARGS_SIZE];
    geok_tensor views[GEOK_PY_MAX_FIELDS];
    int view_count;
    PyObject *first; /* the tensor of views[0], which gives the call its device */
} call;

static const geok_py_field *find_field(const geok_py_op *op, PyObject *keyword) {
    /* Keywords that are written in source code are interned. */
    for (const geok_py_field *field = op->fields; field->name; field++)
        if (field->keyword == keyword)
            return field;
    for (const geok_py_field *field = op->fields; field->name; field++)
        if (PyUnicode_Compare(field->keyword, keyword) == 0)
            return field;
    PyErr_Format(PyExc_TypeError, "%s has no argument %R", op->name, keyword);
    return NULL;
}

static bool read_number(const call *c, const char *name, PyObject *value, double *number) {
    *number = PyFloat_AsDouble(value);
    if (*number != -1.0 || !PyErr_Occurred())
        return true;
    if (PyErr_ExceptionMatches(PyExc_TypeError))
        PyErr_Format(PyExc_TypeError, "%s: %s must be a number, not %S", c->op->name, name,
                     (PyObject *)Py_TYPE(value));
    else if (PyErr_ExceptionMatches(PyExc_OverflowError))
        PyErr_Format(PyExc_ValueError, "%s: %s is too large for a float", c->op->name, name);
    return false;
}

static bool read_tensor(call *c, const char *name, PyObject *value, const geok_tensor **tensor) {
    if (value == Py_None)
        return true;
    geok_tensor *view = &c->views[c->view_count++];
    c->first = c->first ? c->first : value;
    *tensor = view;
    return geok_py_view(value, c->op->name, name, view);
}

/* A tensor on the call's device is passed by address, so that the host never waits for it. One on
 * the host, in a call on a GPU, is read now. */
static bool read_scalar(const call *c, const char *name, PyObject *value, geok_scalar *scalar) {
    if (value == Py_None)
        return true;
    if (geok_py_is_tensor(value)) {
        geok_tensor view;
        if (!geok_py_view(value, c->op->name, name, &view))
            return false;
        for (int64_t i = 0; i < view.rank; i++) {
            if (view.shape[i] != 1) {
                PyErr_Format(PyExc_ValueError,
                             "%s: %s must have one element, but its dimension %d has size %lld",
                             c->op->name, name, (int)i, (long long)view.shape[i]);
                return false;
            }
        }
        if (c->first && view.device == c->views[0].device) {
            *scalar = geok_scalar_pointer(view.data, (geok_dtype)view.dtype);
            return true;
        }
        if (view.device != GEOK_HOST) {
            PyErr_Format(PyExc_ValueError, "%s: %s is on GPU %d, but the other tensors are not",
                         c->op->name, name, view.device - GEOK_CUDA(0));
            return false;
        }
    }
    *scalar = geok_scalar_value(0);
    return read_number(c, name, value, &scalar->value);
}

static bool read_field(call *c, const geok_py_field *field, PyObject *value) {
    void *place = c->args + field->offset;
    switch (field->kind) {
    case GEOK_PY_TENSOR:
        return read_tensor(c, field->name, value, place);
    case GEOK_PY_NUMBER:
        return read_number(c, field->name, value, place);
    case GEOK_PY_SCALAR:
        return read_scalar(c, field->name, value, place);
    default:
        *(int64_t *)place = PyLong_AsLongLong(value);
        return !PyErr_Occurred();
    }
}

/* Without the GIL, since any call may compile or find the GPU's queue full. */
static geok_status run(const call *c, const geok_exec *exec) {
    PyThreadState *thread = PyEval_SaveThread();
    const geok_status status = c->op->run(c->args, exec);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *run_with_workspace(const call *c, geok_exec *exec) {
    exec->prepare = &exec->workspace_size;
    const geok_status status = run(c, exec);
    exec->prepare = NULL;
    c->op->took_workspace = exec->workspace_size != 0;
    if (status != GEOK_OK || exec->workspace_size == 0)
        return geok_py_result(status == GEOK_OK ? run(c, exec) : status);

    /* torch reuses freed memory in stream order, so it can have this back after the launch. */
    PyObject *workspace = geok_py_allocate(c->first, exec->workspace_size);
    PyObject *result = NULL;
    geok_tensor view;
    if (workspace && geok_py_view(workspace, c->op->name, "the workspace", &view)) {
        exec->workspace = view.data;
        result = geok_py_result(run(c, exec));
    }
    Py_XDECREF(workspace);
    return result;
}

/* Asking for the workspace's size costs as much as validating. So an op that needed none last time
 * is first offered an empty one, which it refuses, having written nothing, if it needs more. */
static PyObject *run_on_gpu(const call *c) {
    static _Alignas(GEOK_WORKSPACE_ALIGNMENT) char empty; /* NULL would mean geok's own pool */
    geok_exec exec = GEOK_EXEC_INIT;
    exec.workspace = &empty;
    if (!geok_py_current_stream(c->views[0].device, &exec.stream))
        return NULL;
    if (!c->op->took_workspace) {
        const geok_status status = run(c, &exec);
        if (status != GEOK_ERR_WORKSPACE)
            return geok_py_result(status);
    }
    return run_with_workspace(c, &exec);
}

PyObject *geok_py_call(geok_py_op *op, PyObject *const *values, Py_ssize_t positional,
                       PyObject *keywords) {
    if (positional != 0 || !keywords)
        return PyErr_Format(PyExc_TypeError, "geok._C.%s takes keyword arguments", op->name);
    call c; /* not zeroed: the views alone are 3 KB */
    c.op = op;
    c.view_count = 0;
    c.first = NULL;
    memcpy(c.args, op->defaults, *(const size_t *)op->defaults);

    const Py_ssize_t count = PyTuple_Size(keywords);
    for (Py_ssize_t i = 0; i < count; i++) {
        const geok_py_field *field = find_field(op, PyTuple_GetItem(keywords, i));
        if (!field || !read_field(&c, field, values[i]))
            return NULL;
    }
    const bool on_gpu = c.first && c.views[0].device != GEOK_HOST;
    return on_gpu ? run_on_gpu(&c) : geok_py_result(run(&c, NULL));
}
