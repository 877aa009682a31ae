/* BNPO. */
#include "workloads/token_loss.h"

static void build_self_test(trial *t) {
    token_loss_build_self_test(t, false);
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    return token_loss_prepare_case(t, false, index, cost);
}

const workload workload_bnpo_loss = {"bnpo_loss", build_self_test, token_loss_case_name,
                                     prepare_case};
