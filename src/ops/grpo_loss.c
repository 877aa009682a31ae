/* GRPO: the mean over sequences of their counted tokens' mean loss. */
#include "ops/tokens/entry.h"
#include "ops/tokens/launch.h"

const geok_op geok_op_grpo_loss = {"grpo_loss", {GEOK_VARIANT_TABLE(geok_token_loss_variants)}};

geok_status geok_grpo_loss(const geok_grpo_loss_args *args, const geok_exec *exec) {
    return geok_call_token_loss(__func__, GEOK_MEAN_OF_SEQUENCES, true, args, exec);
}

geok_status geok_grpo_loss_fwd(const geok_grpo_loss_args *args, const geok_exec *exec) {
    return geok_call_token_loss(__func__, GEOK_MEAN_OF_SEQUENCES, false, args, exec);
}
