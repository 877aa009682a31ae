/* Runs a compiler's program, without a shell. */
#ifndef GEOK_COMPILER_SPAWN_H
#define GEOK_COMPILER_SPAWN_H

#include "core/text.h"

/* Waits for it, and appends to `output` what it printed or why it did not start. The variables that
 * would add options or include folders are kept from it; `temporary`, unless NULL, is its TMPDIR.
 * False if it failed. A host that reaps children itself hides that, so check its files too. */
bool geok_spawn(char *const *arguments, const char *temporary, geok_text *output);

#endif
