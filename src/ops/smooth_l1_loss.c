/* Smooth L1: validation and the public functions. */
#include <inttypes.h>

#include "host/smooth_l1_loss.h"
#include "ops/common/catalogue.h"
#include "ops/common/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/smooth_l1_launch.h"

const geok_op geok_op_smooth_l1_loss = {"smooth_l1_loss",
                                        {GEOK_VARIANT_TABLE(geok_smooth_l1_variants)}};

typedef struct request {
    geok_smooth_l1_loss_args args; /* first, for geok_call_op() to fill */
    bool fused;
    geok_tensor input, target, upstream; /* expanded; validation points args at them */
} request;

/* The input that an output is meant to overwrite, if any. */
static const geok_tensor *under(const geok_smooth_l1_loss_args *args, const geok_tensor *output) {
    const geok_tensor *const inputs[] = {args->input, args->target, args->upstream};
    for (size_t i = 0; output && i < GEOK_COUNT(inputs); i++)
        if (inputs[i] && inputs[i]->data == output->data)
            return inputs[i];
    return NULL;
}

static geok_status check_operands(geok_call *call, const request *r) {
    const geok_smooth_l1_loss_args *args = &r->args;
    const unsigned output = GEOK_WRITTEN | GEOK_OPTIONAL;
    const geok_operand operands[] = {
        {"input", args->input, GEOK_FLOATS, 0, NULL},
        {"target", args->target, GEOK_FLOATS, 0, NULL},
        {"upstream", args->upstream, GEOK_FLOATS, GEOK_OPTIONAL, NULL},
        {"loss", args->loss, GEOK_FLOATS, r->fused ? output : GEOK_WRITTEN,
         args->reduction == GEOK_REDUCTION_NONE ? under(args, args->loss) : NULL},
        {"grad", args->grad, GEOK_FLOATS, output, under(args, args->grad)},
        {"grad_target", args->grad_target, GEOK_FLOATS, output, under(args, args->grad_target)},
    };
    return geok_check_operands(call, operands, GEOK_COUNT(operands));
}

static geok_status check_options(const geok_call *call, const request *r) {
    const geok_smooth_l1_loss_args *args = &r->args;
    if (args->reduction < GEOK_REDUCTION_NONE || args->reduction > GEOK_REDUCTION_SUM)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "reduction is %" PRId64 ", but must be 0 (none), 1 (mean) or 2 (sum)",
                         args->reduction);
    if (r->fused && !args->grad && !args->grad_target)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "grad or grad_target is required, but both are NULL; "
                                            "geok_smooth_l1_loss_fwd gives the loss alone");
    if (args->upstream && args->reduction != GEOK_REDUCTION_NONE)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "upstream is given, but is only for an unreduced loss; "
                                            "pass the gradient of a mean or sum as grad_scale");
    GEOK_TRY(geok_check_number("beta", args->beta, GEOK_ZERO_TO_INFINITY));
    return geok_check_scalar(call, "grad_scale", &args->grad_scale, GEOK_FINITE, true);
}

static geok_status check_elementwise(const char *name, const geok_tensor *output, unsigned dtypes,
                                     const geok_tensor *joint) {
    GEOK_TRY(geok_check_dtype(name, output, dtypes));
    return geok_check_shape(name, output, joint->rank, joint->shape,
                            "the one that input and target broadcast to");
}

static geok_status check_outputs(const geok_smooth_l1_loss_args *args, const geok_tensor *joint) {
    const unsigned wide = GEOK_ONLY(GEOK_F32);
    const unsigned of_input = GEOK_ONLY(args->input->dtype);
    const unsigned of_target = GEOK_ONLY(args->target->dtype);
    GEOK_TRY(check_elementwise("grad", args->grad, of_input | wide, joint));
    GEOK_TRY(check_elementwise("grad_target", args->grad_target, of_target | wide, joint));
    if (args->reduction == GEOK_REDUCTION_NONE)
        return check_elementwise("loss", args->loss, of_input == of_target ? of_input : wide,
                                 joint);
    GEOK_TRY(geok_check_dtype("loss", args->loss, wide));
    return geok_check_single("loss", args->loss);
}

static geok_status expand(const char *name, const geok_tensor **tensor, const geok_tensor *joint,
                          geok_tensor *view) {
    if (*tensor) {
        GEOK_TRY(geok_expand(name, *tensor, joint, view));
        *tensor = view;
    }
    return GEOK_OK;
}

static geok_status validate(geok_call *call, void *raw) {
    request *r = raw;
    geok_smooth_l1_loss_args *args = &r->args;
    if (!r->fused) {
        args->grad = args->grad_target = args->upstream = NULL;
        args->grad_scale = (geok_scalar)GEOK_SCALAR_NONE;
    }
    GEOK_TRY(check_operands(call, r));
    GEOK_TRY(check_options(call, r));
    geok_tensor joint;
    GEOK_TRY(geok_broadcast_shape("input", args->input, "target", args->target, &joint));
    GEOK_TRY(check_outputs(args, &joint));
    GEOK_TRY(expand("input", &args->input, &joint, &r->input));
    GEOK_TRY(expand("target", &args->target, &joint, &r->target));
    return expand("upstream", &args->upstream, &joint, &r->upstream);
}

static geok_status run_on_host(const void *args) {
    geok_host_smooth_l1_loss(args);
    return GEOK_OK;
}

static geok_status run_on_gpu(geok_call *call, const void *args) {
    return geok_smooth_l1_launch(call, args);
}

static geok_status call_op(const char *function, bool fused, const geok_smooth_l1_loss_args *args,
                           const geok_exec *exec) {
    const geok_op_entry entry = {
        function, sizeof *args, GEOK_SIZE_THROUGH(geok_smooth_l1_loss_args, grad_scale),
        validate, run_on_host,  run_on_gpu};
    request copy = {.fused = fused};
    return geok_call_op(&entry, &copy, args, exec);
}

geok_status geok_smooth_l1_loss(const geok_smooth_l1_loss_args *args, const geok_exec *exec) {
    return call_op(__func__, true, args, exec);
}

geok_status geok_smooth_l1_loss_fwd(const geok_smooth_l1_loss_args *args, const geok_exec *exec) {
    return call_op(__func__, false, args, exec);
}
