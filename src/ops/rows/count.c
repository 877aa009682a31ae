#include "ops/rows/count.h"

#include "programs.h"

#define THREADS 256
#define MOST_BLOCKS 65536

geok_variant geok_count_rows_variants[1] = {{.name = "count_rows",
                                             .program = &geok_program_rows_count,
                                             .entry = "count_rows",
                                             .options = ""}};

count_rows_params geok_row_count(const row_choice *choice, int64_t groups, int64_t group_rows) {
    const int64_t parts = geok_ceil_div(geok_max(group_rows, 1), THREADS);
    return (count_rows_params){.choice = *choice,
                               .groups = groups,
                               .group_rows = group_rows,
                               .parts = (int)geok_min(parts, ROW_MOST_PARTS)};
}

size_t geok_row_count_bytes(const count_rows_params *count) {
    return (size_t)geok_round_up(count->groups * count->parts * (int64_t)sizeof(unsigned), 16);
}

geok_status geok_count_rows(geok_call *call, const count_rows_params *count) {
    const bool is_long = count->group_rows > ROW_MOST_PARTS * THREADS;
    const geok_launch launch = {
        .grid = {(uint32_t)geok_min(count->groups, MOST_BLOCKS), (uint32_t)count->parts},
        .block = {is_long ? 1024 : THREADS},
    };
    return geok_call_launch(call, geok_count_rows_variants, &launch, count, sizeof *count);
}
