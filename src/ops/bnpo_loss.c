/* BNPO: the mean loss of the counted tokens. */
#include "ops/tokens/entry.h"
#include "ops/tokens/launch.h"

const geok_op geok_op_bnpo_loss = {"bnpo_loss", {GEOK_VARIANT_TABLE(geok_token_loss_variants)}};

geok_status geok_bnpo_loss(const geok_bnpo_loss_args *args, const geok_exec *exec) {
    return geok_call_token_loss(__func__, GEOK_MEAN_OF_TOKENS, true, args, exec);
}

geok_status geok_bnpo_loss_fwd(const geok_bnpo_loss_args *args, const geok_exec *exec) {
    return geok_call_token_loss(__func__, GEOK_MEAN_OF_TOKENS, false, args, exec);
}
