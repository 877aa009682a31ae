#include "ops/rows/logits.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/softmax.h"
#include "ops/common/params.h"
#include "ops/rows/plan.h"

_Static_assert(ROW_IGNORED_TOKEN == GEOK_IGNORE_TOKEN, "params/rows.h mirrors token_logprobs.h");

geok_status geok_check_logits(const char *name, const geok_tensor *logits, double temperature) {
    if (geok_tensor_width(logits) == 0)
        return GEOK_FAIL(GEOK_ERR_SHAPE,
                         "%s has shape %s, but its last dimension, the vocabulary, cannot be empty",
                         name, geok_shape_text(logits->rank, logits->shape).text);
    if (geok_tensor_width(logits) > GEOK_MOST_WIDTH || geok_tensor_rows(logits) > GEOK_MOST_ROWS)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "%s has shape %s, but the limits are a vocabulary of %" PRId64
                         " and %" PRId64 " rows",
                         name, geok_shape_text(logits->rank, logits->shape).text, GEOK_MOST_WIDTH,
                         GEOK_MOST_ROWS);
    return geok_check_number("temperature", temperature, GEOK_POSITIVE);
}

geok_status geok_check_stats(const geok_tensor *stats, const geok_tensor *logits) {
    geok_tensor model = *logits;
    model.shape[model.rank - 1] = GEOK_TOKEN_STATS;
    return geok_check_shape("stats", stats, model.rank, model.shape,
                            "GEOK_TOKEN_STATS values for each row of logits");
}

geok_status geok_check_device_ids(geok_call *call, const geok_tensor *token_ids,
                                  const geok_tensor *mask, int64_t vocabulary) {
    if (!geok_call_checks_indices(call))
        return GEOK_OK;
    geok_tensor ids_copy;
    geok_tensor mask_copy;
    void *ids_memory = NULL;
    void *mask_memory = NULL;
    geok_status status = geok_call_download(call, token_ids, &ids_copy, &ids_memory);
    if (status == GEOK_OK && mask)
        status = geok_call_download(call, mask, &mask_copy, &mask_memory);
    if (status == GEOK_OK)
        status = geok_check_token_ids(&ids_copy, mask ? &mask_copy : NULL, vocabulary);
    free(ids_memory);
    free(mask_memory);
    return status;
}

scored_rows geok_scored_rows(const row_grid *grid, const geok_tensor *logits,
                             const geok_tensor *token_ids, const geok_tensor *mask) {
    return (scored_rows){
        *grid, geok_row_view(logits), {geok_element_view(mask), geok_element_view(token_ids)}};
}
