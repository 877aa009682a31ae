/* A user's program, valid as C and as C++. It runs an op on the host, and precompiles one, which
 * takes a compiler. */
#include <stdio.h>
#include <string.h>

#include <geok/geok.h>

static int fail(const char *why) {
    fprintf(stderr, "app: %s\n", why);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 2 || strcmp(argv[1], geok_version()) != 0)
        return fail("the library is not of the version given");

    float x[2] = {3, -3}, out[2] = {0, 0};
    const geok_tensor x_view = geok_tensor_2d(x, GEOK_F32, GEOK_HOST, 1, 2);
    const geok_tensor out_view = geok_tensor_2d(out, GEOK_F32, GEOK_HOST, 1, 2);
    geok_rmsnorm_args args = GEOK_RMSNORM_ARGS_INIT;
    args.x = &x_view;
    args.out = &out_view;
    args.eps = 0;
    if (geok_rmsnorm(&args, NULL) != GEOK_OK)
        return fail(geok_last_error());
    if (out[0] != 1 || out[1] != -1)
        return fail("RMSNorm gave wrong values");

    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    options.targets = "sm_90a";
    options.ops = "smooth_l1_loss";
    options.result = &result;
    if (geok_precompile(&options) != GEOK_OK)
        return fail(geok_last_error());
    return result.compiled + result.cached > 0 ? 0 : fail("no kernel was precompiled");
}
