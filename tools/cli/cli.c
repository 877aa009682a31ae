#include "cli/cli.h"

#include <errno.h>
#include <geok/runtime.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/selection.h"
#include "jit/setup.h"

#define HELP_COLUMN 22

static const char *tool_name = "geok";
static bool output_lost;

void cli_bad_usage(const char *format, ...) {
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s: ", tool_name);
    vfprintf(stderr, format, args);
    fprintf(stderr, "\nTry '%s --help'.\n", tool_name);
    va_end(args);
    exit(CLI_BAD_USAGE);
}

static void print_option(const cli_option *option) {
    int column = printf("  ");
    if (option->letter)
        column += printf("-%c, ", option->letter);
    column += printf("%s %s", option->name, option->value ? option->value : "");
    for (const char *line = option->help; *line; column = 0) {
        const int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length, line);
        line += length + (line[length] != '\0');
    }
}

static void print_help(const cli_tool *tool) {
    printf("Usage: %s [OPTION...]%s%s\n%s\n\n", tool->name, tool->operands ? " " : "",
           tool->operands ? tool->operands : "", tool->about);
    for (size_t i = 0; i < tool->option_count; i++)
        print_option(&tool->options[i]);
    print_option(&(cli_option){.name = "--help", .help = "show this", .letter = 'h'});
    print_option(&(cli_option){.name = "--version", .help = "show geok's version"});
    if (tool->notes)
        printf("\n%s\n", tool->notes);
}

/* `*value` is what follows in the same word, as in --jobs=4 or -j4, or NULL. */
static const cli_option *find_option(const cli_tool *tool, const char *word, const char **value) {
    const size_t length = strcspn(word, "=");
    for (size_t i = 0; i < tool->option_count; i++) {
        const cli_option *option = &tool->options[i];
        if (strlen(option->name) == length && strncmp(word, option->name, length) == 0) {
            *value = word[length] ? word + length + 1 : NULL;
            return option;
        }
        if (option->letter && word[1] == option->letter) {
            *value = word[2] ? word + 2 + (word[2] == '=') : NULL;
            return option;
        }
    }
    cli_bad_usage("there is no option %.*s", (int)length, word);
}

/* A joined list lives until the tool exits. */
static const char *join(const char *earlier, const char *value) {
    static char lists[1 << 16];
    static size_t used;
    if (!earlier)
        return value;
    char *joined = lists + used;
    used += (size_t)snprintf(joined, sizeof lists - used, "%s,%s", earlier, value) + 1;
    if (used >= sizeof lists)
        cli_bad_usage("the lists are too long");
    return joined;
}

/* Reads the option in words[0], and returns how many more words it took. */
static int read_option(const cli_tool *tool, char **words) {
    const char *value = NULL;
    const cli_option *option = find_option(tool, words[0], &value);
    if (option->flag) {
        if (value)
            cli_bad_usage("%s takes no value", option->name);
        *option->flag = true;
        return 0;
    }
    const bool apart = !value && words[1] && strncmp(words[1], "--", 2) != 0;
    value = apart ? words[1] : value;
    if (!value || !*value)
        cli_bad_usage("%s needs a value: %s %s", option->name, option->name, option->value);
    if (option->list)
        *option->list = join(*option->list, value);
    else
        *option->text = value;
    return apart;
}

int cli_parse(const cli_tool *tool, int argc, char **argv) {
    tool_name = tool->name;
    int operands = 0;
    bool options_ended = false;
    for (int at = 1; at < argc; at++) {
        const char *word = argv[at];
        if (options_ended || word[0] != '-' || !word[1]) {
            if (!tool->operands)
                cli_bad_usage("\"%s\" is not an option; a value follows its option, and a list "
                              "with spaces needs quotes",
                              word);
            argv[++operands] = argv[at];
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(tool);
            exit(cli_finish(CLI_OK));
        } else if (strcmp(word, "--version") == 0) {
            printf("%s %s\n", tool->name, geok_version());
            exit(cli_finish(CLI_OK));
        } else {
            at += read_option(tool, argv + at);
        }
    }
    return operands;
}

long cli_integer(const char *option, const char *text, long least, long most) {
    char *end = NULL;
    errno = 0;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || errno || value < least || value > most)
        cli_bad_usage("%s is \"%s\", but must be a whole number from %ld to %ld", option, text,
                      least, most);
    return value;
}

void cli_configure(const char *option, const char *setting, const char *value) {
    if (value && geok_setup_override(setting, value) != GEOK_OK) {
        const char *cause = strstr(geok_last_error(), ": ");
        cli_bad_usage("%s: %s", option, cause ? cause + 2 : geok_last_error());
    }
}

bool cli_only_has(const char *only, const char *op) {
    geok_op_set set = 0;
    if (geok_op_set_parse(only, &set) != GEOK_OK)
        cli_bad_usage("--only: %s", geok_last_error());
    if (set == (geok_op_set)1 << GEOK_OWN_BIT)
        cli_bad_usage("--only: an application's own kernels are known to that application alone");
    for (size_t i = 0; op && geok_op_name(i); i++)
        if (strcmp(geok_op_name(i), op) == 0)
            return set >> i & 1;
    return false;
}

int cli_fail(void) {
    const char *error = geok_last_error();
    const size_t length = strlen(tool_name);
    const bool named = strncmp(error, tool_name, length) == 0 && error[length] == ':';
    fflush(stdout);
    fprintf(stderr, "%s%s%s\n", named ? "" : tool_name, named ? "" : ": ", error);
    return CLI_FAILED;
}

void cli_print_text(geok_text *text) {
    char *string = geok_text_take(text);
    output_lost |= !string || fputs(string, stdout) == EOF;
    free(string);
}

void cli_print_json(geok_json *json) {
    cli_print_text(&json->text);
}

int cli_finish(int status) {
    if (fflush(stdout) == 0 && !ferror(stdout) && !output_lost)
        return status;
    fprintf(stderr, "%s: cannot write the output: %s\n", tool_name, strerror(errno));
    return CLI_FAILED;
}
