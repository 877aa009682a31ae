#include "support/fake_driver/cubin.h"

#include <elf.h>
#include <string.h>

#define ENTRY_POINT 0x10     /* in a symbol's st_other */
#define RESERVED_SHARED 1024 /* counted in a kernel's section from sm_90 on */

/* A .nv.info section is a list of records: format, attribute, a 16-bit value or size, a payload. */
#define FORMAT_WITH_PAYLOAD 4
#define INFO_MAX_THREADS 0x05
#define INFO_PARAMETER 0x17
#define INFO_REGISTERS 0x2f
#define INFO_CUDA_VERSION 0x37

typedef struct bytes {
    const unsigned char *at;
    size_t size;
} bytes;

static const Elf64_Shdr *sections_of(const void *image) {
    return (const void *)((const char *)image + ((const Elf64_Ehdr *)image)->e_shoff);
}

static const void *contents(const void *image, const Elf64_Shdr *section) {
    return (const char *)image + section->sh_offset;
}

/* The section called `prefix` + `name`. With a NULL name, the first that starts with `prefix`. */
static bytes section(const void *image, const char *prefix, const char *name) {
    const Elf64_Ehdr *header = image;
    const Elf64_Shdr *sections = sections_of(image);
    const char *names = contents(image, &sections[header->e_shstrndx]);
    for (size_t i = 0; i < header->e_shnum; i++) {
        const char *own = names + sections[i].sh_name;
        if (strncmp(own, prefix, strlen(prefix)) == 0 &&
            (!name || strcmp(own + strlen(prefix), name) == 0))
            return (bytes){contents(image, &sections[i]), sections[i].sh_size};
    }
    return (bytes){NULL, 0};
}

/* Steps to the next record of that attribute, and gives its payload's first three words. */
static bool next_record(bytes *info, int attribute, uint32_t words[3]) {
    while (info->size >= 4) {
        const unsigned char *record = info->at;
        const size_t size = record[0] == FORMAT_WITH_PAYLOAD ? record[2] + 256U * record[3] : 0;
        *info = (bytes){record + 4 + size, info->size - 4 - size};
        if (record[1] == attribute) {
            memcpy(words, record + 4, size < 12 ? size : 12);
            return true;
        }
    }
    return false;
}

static int arch_of(const Elf64_Ehdr *header) {
    return (int)(header->e_flags >> (header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
}

bool cubin_read(const void *image, cubin_file *file) {
    const Elf64_Ehdr *header = image;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_CUDA)
        return false;
    const size_t sections_end = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    const size_t segments_end = header->e_phoff + (size_t)header->e_phnum * header->e_phentsize;
    bytes info = section(image, ".nv.info.", NULL);
    uint32_t version[3] = {0};
    next_record(&info, INFO_CUDA_VERSION, version);
    *file = (cubin_file){.size = sections_end > segments_end ? sections_end : segments_end,
                         .arch = arch_of(header),
                         .cuda_major = (int)version[0] / 10};
    return true;
}

/* Its index in the symbol table, or 0. */
static uint32_t find_entry_point(const void *image, const char *symbol) {
    const bytes table = section(image, ".symtab", "");
    const Elf64_Sym *symbols = (const void *)table.at;
    const char *names = (const char *)section(image, ".strtab", "").at;
    for (uint32_t i = 0; names && i < table.size / sizeof *symbols; i++)
        if ((symbols[i].st_other & ENTRY_POINT) && strcmp(names + symbols[i].st_name, symbol) == 0)
            return i;
    return 0;
}

bool cubin_find(const void *image, const char *symbol, cubin_kernel *kernel) {
    const uint32_t index = find_entry_point(image, symbol);
    if (index == 0)
        return false;
    *kernel = (cubin_kernel){.max_threads = 1024,
                             .static_shared = (int)section(image, ".nv.shared.", symbol).size};
    if (arch_of(image) >= 90 && kernel->static_shared >= RESERVED_SHARED)
        kernel->static_shared -= RESERVED_SHARED;

    uint32_t words[3] = {0};
    for (bytes info = section(image, ".nv.info", ""); next_record(&info, INFO_REGISTERS, words);)
        if (words[0] == index)
            kernel->registers = (int)words[1];
    bytes info = section(image, ".nv.info.", symbol);
    if (next_record(&info, INFO_MAX_THREADS, words))
        kernel->max_threads = (int)(words[0] * words[1] * words[2]);
    for (info = section(image, ".nv.info.", symbol); next_record(&info, INFO_PARAMETER, words);) {
        const size_t ordinal = (words[1] & 0xffff) % CUBIN_MAX_PARAMETERS;
        kernel->parameter_offsets[ordinal] = words[1] >> 16;
        kernel->parameter_sizes[ordinal] = words[2] >> 18;
        kernel->parameter_count++;
    }
    return true;
}
