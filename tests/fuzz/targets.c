/* A list that parses holds supported targets, each once, whose names parse to themselves. */
#include "core/target.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    geok_targets targets = {0}, seen = {0}, again;
    const geok_status status = geok_targets_parse(text, &targets);
    require(status == (targets.count > 0 ? GEOK_OK : GEOK_ERR_CONFIG));
    for (size_t i = 0; i < targets.count; i++) {
        const geok_target *target = &targets.items[i];
        require(target->capability >= GEOK_OLDEST_CAPABILITY);
        require(geok_targets_add(&seen, target->capability) && seen.count == i + 1);
        require(geok_targets_parse(target->name, &again) == GEOK_OK);
        require(again.count == 1 && again.items[0].capability == target->capability);
    }
    free(text);
    return 0;
}
