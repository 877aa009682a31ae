/* Command lines of the tools: "--name value" or "--name=value", with --help and --version. */
#ifndef GEOK_TOOLS_CLI_H
#define GEOK_TOOLS_CLI_H

#include "core/error.h"
#include "core/json.h"

/* Exit statuses. */
enum {
    CLI_OK = 0,
    CLI_FAILED = 1,
    CLI_BAD_USAGE = 2
};

/* Exactly one of `flag`, `text` and `list` is set. */
typedef struct cli_option {
    const char *name;  /* "--arch" */
    const char *value; /* its name in the help, "LIST"; NULL for a flag */
    const char *help;  /* may have several lines */
    bool *flag;
    const char **text; /* the last one given wins */
    const char **list; /* those given are joined with commas */
    char letter;       /* 'j' for -j, or 0 */
} cli_option;

typedef struct cli_tool {
    const char *name;
    const char *operands; /* for the usage line: "COMMAND [KEY]". NULL: it takes none */
    const char *about;
    const cli_option *options;
    size_t option_count;
    const char *notes; /* after the options, or NULL */
} cli_tool;

/* Stores the options, moves the operands to argv[1] on and returns their number. It exits after
 * --help or --version, and on bad usage. */
int cli_parse(const cli_tool *tool, int argc, char **argv);

/* The rest are for after cli_parse(). */

/* Prints the complaint and how to get help, and exits with CLI_BAD_USAGE. */
GEOK_PRINTF(1) _Noreturn void cli_bad_usage(const char *format, ...);

/* A whole number in a range; anything else is bad usage. */
long cli_integer(const char *option, const char *text, long least, long most);

/* Passes an option's value to geok_configure(), unless it is NULL. A bad one is bad usage. */
void cli_configure(const char *option, const char *setting, const char *value);

/* Whether `op` is among those that --only names, as geok_precompile() reads them. NULL names all.
 * An unknown name is bad usage; `op` may be NULL to check just that. */
bool cli_only_has(const char *only, const char *op);

/* Prints geok_last_error() on stderr, and returns CLI_FAILED. */
int cli_fail(void);

/* These print a finished document and free it. */
void cli_print_text(geok_text *text);
void cli_print_json(geok_json *json);

/* The value for main() to return: `status`, or CLI_FAILED if the output could not be written. */
int cli_finish(int status);

#endif
