/* What ptxas says of a kernel under -Xptxas=-v. */
#ifndef GEOK_TOOLS_PTXAS_H
#define GEOK_TOOLS_PTXAS_H

#include <stdbool.h>

/* Each number is the largest among the functions in the log, or -1 if the log has none. */
typedef struct ptxas_report {
    long registers;
    long stack_bytes;
    long spill_bytes;
    bool slowed; /* it serialised wgmma, added waits to it, or ignored setmaxnreg */
} ptxas_report;

ptxas_report ptxas_read(const char *log);

/* Why such a kernel is not fit to ship for Hopper, or NULL. */
const char *ptxas_fault(const ptxas_report *report);

#endif
