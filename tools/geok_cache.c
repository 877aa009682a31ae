/* Lists, checks and trims the kernel cache. */
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "inventory/commands.h"
#include "jit/setup.h"

typedef geok_status (*command)(cache_request *ask);

static command command_named(const char *name) {
    static const struct {
        const char *name;
        command run;
    } commands[] = {{"list", cache_list},
                    {"verify", cache_verify},
                    {"prune", cache_prune},
                    {"clear", cache_clear},
                    {"extract", cache_extract}};
    for (size_t i = 0; i < GEOK_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return commands[i].run;
    cli_bad_usage("\"%s\" is not list, verify, prune, clear or extract", name);
}

static int run(command action, cache_request *ask, const char *named_dir) {
    geok_setup *setup;
    if (geok_setup_acquire(&setup) != GEOK_OK)
        return cli_fail();
    ask->cache = setup->cache;
    ask->cache.trust |= action != cache_verify; /* the others run no code from it */
    if (ask->json) {
        geok_json_open(ask->json, NULL, '{');
        geok_json_string(ask->json, "cache_dir", ask->cache.dir);
    }
    struct stat info;
    const geok_status status =
        named_dir && (stat(ask->cache.dir, &info) != 0 || !S_ISDIR(info.st_mode))
            ? GEOK_FAIL(GEOK_ERR_CACHE, "there is no folder %s", ask->cache.dir)
            : action(ask);
    if (ask->json) {
        geok_json_bool(ask->json, "ok", status == GEOK_OK);
        geok_json_string(ask->json, "error", status == GEOK_OK ? NULL : geok_last_error());
        geok_json_close(ask->json, '}');
        cli_print_json(ask->json);
    }
    inventory_free(&ask->all);
    geok_setup_release(setup);
    return status == GEOK_OK ? CLI_OK : cli_fail();
}

int main(int argc, char **argv) {
    cache_request ask = {0};
    geok_json document = {0};
    const char *cache_dir = NULL, *max_size = NULL, *arch = NULL;
    bool json = false;
    const cli_option known[] = {
        {"--cache-dir", "DIR", "work on this folder alone", .text = &cache_dir},
        {"--json", NULL, "print JSON", .flag = &json},
        {"--max-size", "SIZE", "prune: down to this, such as 500M (default: GEOK_CACHE_MAX_SIZE)",
         .text = &max_size},
        {"--arch", "TARGET", "extract: the entry for this target", .text = &arch},
        {"--compiler", "NAME", "extract: the entry by nvcc or nvrtc-12.9 (default: the newest)",
         .text = &ask.compiler},
        {"--output", "FILE", "extract: where to, or - (default: KERNEL.TARGET.cubin)",
         .text = &ask.output, .letter = 'o'},
    };
    const cli_tool tool = {
        .name = "geok_cache",
        .operands = "COMMAND",
        .about =
            "  list            the entries of the cache and of its read-only layers\n"
            "  verify          checks every byte of them\n"
            "  prune           removes damaged entries, old temporary files, and then the least\n"
            "                  recently used entries until the cache fits its cap\n"
            "  clear           removes all of geok's files, and no others\n"
            "  extract KERNEL  writes a cubin to disassemble; KERNEL is a name or a key from list",
        .options = known,
        .option_count = GEOK_COUNT(known),
        .notes =
            "Exit status: 0, 1 for a failure or when verify finds a bad entry, 2 for bad usage.",
    };
    const int operands = cli_parse(&tool, argc, argv);
    if (operands == 0)
        cli_bad_usage("name a command: list, verify, prune, clear or extract");
    const command action = command_named(argv[1]);
    if (operands != (action == cache_extract ? 2 : 1))
        cli_bad_usage(action == cache_extract
                          ? "%s takes one kernel's name or key"
                          : "%s takes no operand; a folder goes after --cache-dir",
                      argv[1]);
    if ((max_size && action != cache_prune) ||
        ((arch || ask.compiler || ask.output) && action != cache_extract))
        cli_bad_usage(
            "--max-size is for prune, and --arch, --compiler and --output are for extract");
    if (json && ask.output && strcmp(ask.output, "-") == 0)
        cli_bad_usage("--json and --output - cannot share the standard output");
    if (arch && geok_targets_parse(arch, &ask.targets) != GEOK_OK)
        cli_bad_usage("--arch: %s", geok_last_error());
    cli_configure("--cache-dir", "GEOK_CACHE_DIR", cache_dir);
    cli_configure("--cache-dir", "GEOK_CACHE_PATH", cache_dir ? "" : NULL);
    cli_configure("--max-size", "GEOK_CACHE_MAX_SIZE", max_size);
    ask.kernel = action == cache_extract ? argv[2] : NULL;
    ask.json = json ? &document : NULL;
    return cli_finish(run(action, &ask, cache_dir));
}
