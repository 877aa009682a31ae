#include "compiler/includes.h"

#include <stdio.h>
#include <string.h>

#include "compiler/compiler.h"

#define BLANKS " \t"

geok_include geok_includes_of(const geok_source *file) {
    const bool marked = strncmp(file->text, "\xef\xbb\xbf", 3) == 0;
    return (geok_include){.line = 1, .rest = file->text + (marked ? 3 : 0)};
}

/* Moves to the start of the next line that is outside a comment. */
static void skip_line(geok_include *at) {
    enum {
        CODE,
        LITERAL,
        LINE_COMMENT,
        BLOCK_COMMENT
    } state = CODE;
    char quote = 0;
    for (const char *c = at->rest;; c++) {
        at->line += *c == '\n';
        if (!*c || (*c == '\n' && state != BLOCK_COMMENT)) {
            at->rest = c + (*c == '\n');
            return;
        }
        if (state == CODE && c[0] == '/' && (c[1] == '*' || c[1] == '/'))
            state = *++c == '*' ? BLOCK_COMMENT : LINE_COMMENT;
        else if (state == CODE && (*c == '"' || *c == '\''))
            state = LITERAL, quote = *c;
        else if (state == LITERAL && c[0] == '\\' && (c[1] == quote || c[1] == '\\'))
            c++;
        else if (state == LITERAL && *c == quote)
            state = CODE;
        else if (state == BLOCK_COMMENT && c[0] == '*' && c[1] == '/')
            state = CODE, c++;
    }
}

bool geok_include_next(geok_include *at) {
    if (at->length > 0) /* the rest of the last one's line */
        skip_line(at);
    for (; *at->rest; skip_line(at)) {
        const char *c = at->rest + strspn(at->rest, BLANKS);
        if (*c != '#')
            continue;
        c += 1 + strspn(c + 1, BLANKS);
        if (strncmp(c, "include", 7) != 0)
            continue;
        c += 7 + strspn(c + 7, BLANKS);
        const bool literal = *c == '"' || *c == '<';
        at->name = literal ? c + 1 : NULL;
        at->length = strcspn(c + literal, "\">\r\n");
        if (at->length > 0)
            return true;
    }
    return false;
}

/* Takes "." and "folder/.." out of a relative path. False if it climbs past its start. */
static bool simplify(char *path) {
    char *end = path;
    for (const char *part = path; *part;) {
        const size_t length = strcspn(part, "/"), taken = length + (part[length] == '/');
        if (length == 2 && part[0] == '.' && part[1] == '.') {
            if (end == path)
                return false;
            for (end--; end > path && end[-1] != '/';)
                end--;
        } else if (length > 1 || (length == 1 && part[0] != '.')) {
            memmove(end, part, taken);
            end += taken;
        }
        part += taken;
    }
    *end = '\0';
    return true;
}

static const geok_source *header_named(const geok_program *program, const char *name) {
    for (size_t i = 0; i < program->header_count; i++)
        if (strcmp(program->headers[i].name, name) == 0)
            return &program->headers[i];
    return NULL;
}

static const geok_source *header_in(const geok_program *program, const char *folder, size_t length,
                                    const geok_include *at) {
    char path[2 * GEOK_MAX_NAME_BYTES + 1];
    snprintf(path, sizeof path, "%.*s%.*s", (int)length, folder, (int)at->length, at->name);
    const geok_source *header = header_named(program, path);
    return header || !simplify(path) ? header : header_named(program, path);
}

const geok_source *geok_include_resolve(const geok_program *program, const geok_source *file,
                                        const geok_include *at) {
    if (!at->name || at->name[0] == '/' || at->length > GEOK_MAX_NAME_BYTES)
        return NULL;
    const char *slash =
        file != &program->source && at->name[-1] == '"' ? strrchr(file->name, '/') : NULL;
    const geok_source *beside =
        slash ? header_in(program, file->name, (size_t)(slash + 1 - file->name), at) : NULL;
    return beside ? beside : header_in(program, "", 0, at);
}

void geok_append_resolved(geok_text *text, const geok_program *program, const geok_source *file) {
    geok_include at = geok_includes_of(file);
    const char *copied = at.rest;
    while (geok_include_next(&at)) {
        const geok_source *header = geok_include_resolve(program, file, &at);
        if (!header || (at.name[at.length] != '"' && at.name[at.length] != '>') ||
            (strlen(header->name) == at.length && memcmp(header->name, at.name, at.length) == 0))
            continue;
        geok_text_append(text, copied, (size_t)(at.name - 1 - copied));
        geok_text_printf(text, "<%s>", header->name);
        copied = at.name + at.length + 1;
    }
    geok_text_append(text, copied, strlen(copied));
}
