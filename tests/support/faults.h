/* Makes the library's file calls fail, as a full disk or a network file system would. The linker
 * routes them here (mk/faults.mk), so it works in the test's process and those that it forks. */
#ifndef GEOK_TESTS_FAULTS_H
#define GEOK_TESTS_FAULTS_H

#include <stdbool.h>

/* Calls are numbered from 1. Only those on `folder` and what is in it count. */
typedef struct fault_plan {
    const char *folder;
    const char *call; /* "flock", "rename": only these count. NULL: all */
    long first;       /* 0: none fails, and they are only counted */
    bool persists;    /* all from `first` on fail, and not just that one */
    int error;
    void (*action)(void); /* if set, it runs before that call, in place of failing it */
} fault_plan;

void faults_start(fault_plan plan);

/* Returns how many calls counted. */
long faults_stop(void);

#endif
