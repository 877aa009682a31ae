/* Looking for files by pattern. */
#ifndef GEOK_COMPILER_PATHS_H
#define GEOK_COMPILER_PATHS_H

#include "compiler/options.h"

/* Adds the paths under `folder`, taken literally, that match `pattern`, which may hold * and {a,b}.
 * Higher versions come first. A NULL or empty folder has none. */
void geok_paths_match(geok_strings *found, const char *folder, const char *pattern);

/* The same under each folder of a variable such as PATH. */
void geok_paths_match_each(geok_strings *found, const char *variable, const char *pattern);

/* The same from the folder of the library or program that geok is part of. Since the pattern may
 * climb into a shared folder, a stranger's files are left out. */
void geok_paths_match_near_self(geok_strings *found, const char *pattern);

/* Adds the libraries whose file names start with `prefix`: those in the process, and those that
 * ldconfig knows. */
void geok_paths_loaded(geok_strings *found, const char *prefix);
void geok_paths_known_to_loader(geok_strings *found, const char *prefix);

#endif
