#include "api/selection.h"

#include <geok/runtime.h>
#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "ops/common/catalogue.h"

#define SEPARATORS ",; \t\r\n"

#define OP_ENUMERATOR(name) OP_##name,
enum {
    GEOK_OPS(OP_ENUMERATOR) OP_COUNT
};
_Static_assert(OP_COUNT <= GEOK_OWN_BIT, "a geok_op_set has a bit for each op");

const char *geok_op_name(size_t index) {
    return index < OP_COUNT ? geok_catalogue[index]->name : NULL;
}

const char *geok_op_set_name(int bit) {
    return bit == GEOK_OWN_BIT ? "own" : geok_op_name((size_t)bit);
}

/* A name in lower case, without '_' and '-' and without a leading "geok". */
typedef struct spelling {
    char text[64];
} spelling;

static spelling spell(const char *name, size_t length) {
    spelling plain = {""};
    size_t count = 0;
    for (size_t i = 0; i < length && count < sizeof plain.text - 1; i++) {
        const char c = name[i];
        if (c != '_' && c != '-')
            plain.text[count++] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    if (strncmp(plain.text, "geok", 4) == 0)
        memmove(plain.text, plain.text + 4, sizeof plain.text - 4);
    return plain;
}

/* Whether `whole` is `start` followed by one of `endings`, a list that ends with NULL. */
static bool extends(const char *whole, const char *start, const char *const *endings) {
    const size_t length = strlen(start);
    for (; *endings && strncmp(whole, start, length) == 0; endings++)
        if (strcmp(whole + length, *endings) == 0)
            return true;
    return false;
}

/* "bnpo" is bnpo_loss, and "rmsnorm" is rmsnorm with rmsnorm_backward. */
static geok_op_set ops_starting(const char *typed) {
    static const char *const left_out[] = {"", "loss", "backward", NULL};
    geok_op_set set = 0;
    for (int bit = 0; bit <= GEOK_OWN_BIT; bit++) {
        const char *name = geok_op_set_name(bit);
        if (name && extends(spell(name, strlen(name)).text, typed, left_out))
            set |= (geok_op_set)1 << bit;
    }
    return set;
}

/* A function's name, such as geok_bnpo_loss_fwd, stands for its op. */
static geok_op_set ops_called(spelling typed) {
    static const char *const of_functions[] = {"fwd", "bwd", "forward", "backward", NULL};
    if (strcmp(typed.text, "all") == 0)
        return ~(geok_op_set)0;
    geok_op_set set = ops_starting(typed.text);
    for (size_t i = 0; i < OP_COUNT && !set; i++) {
        const spelling op = spell(geok_op_name(i), strlen(geok_op_name(i)));
        if (extends(typed.text, op.text, of_functions))
            set = ops_starting(op.text);
    }
    return set;
}

static geok_status refuse_name(const char *name, size_t length) {
    if (length == 0)
        geok_set_error("the list of ops is empty; the ops are");
    else
        geok_set_error("there is no op \"%.*s\"; the ops are", length < 100 ? (int)length : 100,
                       name);
    for (size_t i = 0; i < OP_COUNT; i++)
        geok_set_error("%s %s,", geok_last_error(), geok_op_name(i));
    return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s and \"own\" for an application's kernels",
                     geok_last_error());
}

geok_status geok_op_set_parse(const char *names, geok_op_set *set) {
    *set = 0;
    names = names ? names + strspn(names, SEPARATORS) : "all";
    do {
        const size_t length = strcspn(names, SEPARATORS);
        const geok_op_set ops = ops_called(spell(names, length));
        if (!ops)
            return refuse_name(names, length);
        *set |= ops;
        names += length + strspn(names + length, SEPARATORS);
    } while (*names);
    return GEOK_OK;
}

static void add(geok_selection *selection, geok_kernel *kernel, int bit) {
    size_t at = 0;
    while (at < selection->count && selection->kernels[at] != kernel)
        at++;
    selection->count += at == selection->count;
    selection->kernels[at] = kernel;
    selection->ops[at] |= (geok_op_set)1 << bit;
}

static geok_status add_op(geok_selection *selection, int bit) {
    const geok_op *op = geok_catalogue[bit];
    for (size_t t = 0; t < GEOK_COUNT(op->tables); t++) {
        for (size_t v = 0; v < op->tables[t].count; v++) {
            geok_kernel *kernel = NULL;
            GEOK_TRY(geok_kernel_of(&op->tables[t].variants[v], &kernel));
            add(selection, kernel, bit);
        }
    }
    return GEOK_OK;
}

geok_status geok_select(const char *names, geok_selection *selection) {
    *selection = (geok_selection){0};
    geok_op_set set = 0;
    GEOK_TRY(geok_op_set_parse(names, &set));
    if (set >> GEOK_OWN_BIT)
        GEOK_TRY(geok_kernels_hold(&selection->own, &selection->own_count));
    size_t most = selection->own_count + 1;
    for (size_t i = 0; i < OP_COUNT; i++)
        for (size_t t = 0; t < GEOK_COUNT(geok_catalogue[i]->tables); t++)
            most += geok_catalogue[i]->tables[t].count;
    selection->kernels = calloc(most, sizeof(geok_kernel *));
    selection->ops = calloc(most, sizeof *selection->ops);
    if (!selection->kernels || !selection->ops)
        return GEOK_OUT_OF_MEMORY();
    for (int bit = 0; bit < OP_COUNT; bit++)
        if (set >> bit & 1)
            GEOK_TRY(add_op(selection, bit));
    for (size_t i = 0; i < selection->own_count; i++)
        add(selection, selection->own[i], GEOK_OWN_BIT);
    return GEOK_OK;
}

void geok_selection_free(geok_selection *selection) {
    geok_kernels_let_go(selection->own, selection->own_count);
    free(selection->kernels);
    free(selection->ops);
    *selection = (geok_selection){0};
}
