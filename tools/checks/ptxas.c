#include "checks/ptxas.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static long largest_before(const char *log, const char *words) {
    long largest = -1;
    for (const char *at = strstr(log, words); at; at = strstr(at + 1, words)) {
        const char *digits = at;
        while (digits > log && isdigit((unsigned char)digits[-1]))
            digits--;
        const long number = digits < at ? strtol(digits, NULL, 10) : -1;
        largest = number > largest ? number : largest;
    }
    return largest;
}

ptxas_report ptxas_read(const char *log) {
    return (ptxas_report){
        .registers = largest_before(log, " registers"),
        .stack_bytes = largest_before(log, " bytes stack frame"),
        .spill_bytes = largest_before(log, " bytes spill stores"),
        /* Those messages are numbered from C7500; some releases print them without the number. */
        .slowed = strstr(log, "(C75") || strstr(log, "Potential Performance Loss") ||
                  strstr(log, "'setmaxnreg' ignored") || strstr(log, "is injected in around line"),
    };
}

const char *ptxas_fault(const ptxas_report *report) {
    if (report->spill_bytes < 0)
        return "ptxas did not report its spills";
    if (report->spill_bytes > 0)
        return "it spills registers";
    return report->slowed ? "ptxas slowed its wgmma or ignored its setmaxnreg" : NULL;
}
