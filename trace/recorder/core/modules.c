#include "trace/recorder/core/modules.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/size.h"
#include "lib/text.h"

static struct module describe(const struct dl_phdr_info *info)
{
    struct module module = {.path = info->dlpi_name,
                            .base = info->dlpi_addr,
                            .start = UINTPTR_MAX,
                            .headers = info->dlpi_phdr,
                            .header_count = info->dlpi_phnum};
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        uintptr_t start = module.base + header->p_vaddr;
        if (header->p_type == PT_DYNAMIC)
            module.dynamic = (const ElfW(Dyn) *)start;
        if (header->p_type == PT_LOAD) {
            module.start = MIN(module.start, start);
            module.end = MAX(module.end, start + header->p_memsz);
        }
    }
    return module;
}

struct search {
    const char *prefix;
    uintptr_t address;
    struct module *found;
};

static int match(struct dl_phdr_info *info, size_t size, void *context)
{
    struct search *search = context;
    if (search->prefix && !text_starts(path_name(info->dlpi_name), search->prefix))
        return 0;
    *search->found = describe(info);
    return search->prefix ||
           (search->address >= search->found->start && search->address < search->found->end);
}

bool module_named(const char *prefix, struct module *module)
{
    return dl_iterate_phdr(match, &(struct search){.prefix = prefix, .found = module});
}

bool module_at(uintptr_t address, struct module *module)
{
    return dl_iterate_phdr(match, &(struct search){.address = address, .found = module});
}

struct module module_of_program(void)
{
    struct module first = {0};
    module_named("", &first);
    return first;
}

struct build_id module_build_id(const struct module *module)
{
    for (const ElfW(Phdr) *header = module->headers; header < module->headers + module->header_count;
         header++) {
        uintptr_t at = module->base + header->p_vaddr, end = at + header->p_memsz;
        uint64_t alignment = header->p_align == 8 ? 8 : 4;
        while (header->p_type == PT_NOTE && at >= module->start && end <= module->end &&
               at + sizeof(ElfW(Nhdr)) < end) {
            const ElfW(Nhdr) *note = (const void *)at;
            uintptr_t content = round_up(at + sizeof *note + note->n_namesz, alignment);
            at = round_up(content + note->n_descsz, alignment);
            if (at <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
                !memcmp(note + 1, "GNU", sizeof "GNU"))
                return build_id_of((const void *)content, note->n_descsz);
        }
    }
    return (struct build_id){""};
}

bool module_sibling(const char *name, char *path, size_t size)
{
    struct module own;
    return module_at((uintptr_t)module_sibling, &own) &&
           snprintf(path, size, "%.*s%s", (int)(path_name(own.path) - own.path), own.path, name) < (int)size;
}

struct variable_search {
    const char *prefix;
    const void *value;
    void *found;
    size_t count;
};

static int match_variable(struct dl_phdr_info *info, size_t size, void *context)
{
    struct variable_search *search = context;
    if (!text_starts(path_name(info->dlpi_name), search->prefix))
        return 0;
    void **variables = info->dlpi_tls_data;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        size_t count = variables && header->p_type == PT_TLS ? header->p_memsz / sizeof *variables : 0;
        for (size_t i = 0; i < count; i++) {
            if (variables[i] == search->value) {
                search->found = &variables[i];
                search->count++;
            }
        }
    }
    return 1;
}

void *module_find_thread_local(const char *prefix, const void *value)
{
    struct variable_search search = {prefix, value};
    dl_iterate_phdr(match_variable, &search);
    return search.count == 1 ? search.found : NULL;
}

static uintptr_t dynamic_value(const struct module *module, int tag)
{
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static const void *dynamic_table(const struct module *module, int tag)
{
    // The loader adds the base to these in most modules, but not in all.
    uintptr_t address = dynamic_value(module, tag);
    return (const void *)(address && address < module->base ? address + module->base : address);
}

// ELF keeps no count: it ends where the last hash chain does.
static size_t symbol_count(const struct module *module)
{
    const uint32_t *table = dynamic_table(module, DT_GNU_HASH);
    if (!table) {
        table = dynamic_table(module, DT_HASH);
        return table ? table[1] : 0;
    }
    uint32_t bucket_count = table[0], first_hashed = table[1], bloom_words = table[2];
    const uint32_t *buckets = table + 4 + 2 * (size_t)bloom_words;
    const uint32_t *chains = buckets + bucket_count;
    uint32_t last = 0;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = MAX(last, buckets[i]);
    if (last < first_hashed)
        return first_hashed;
    while (!(chains[last - first_hashed] & 1))
        last++;
    return last + 1;
}

// Starts at the symbol `next`, and moves that past what it finds.
static struct symbol find_symbol(const struct module *module, const char *prefix, size_t length,
                                 const char *pattern, size_t *next, size_t count)
{
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    while (symbols && names && *next < count) {
        const ElfW(Sym) *symbol = &symbols[(*next)++];
        if (strncmp(names + symbol->st_name, prefix, length) != 0 ||
            (pattern && fnmatch(pattern, names + symbol->st_name, 0) != 0))
            continue;
        void *address = symbol->st_shndx == SHN_UNDEF ? NULL : (void *)(module->base + symbol->st_value);
        return (struct symbol){names + symbol->st_name, address, symbol->st_size};
    }
    return (struct symbol){0};
}

struct symbol module_symbol(const struct module *module, const char *prefix)
{
    return find_symbol(module, prefix, strlen(prefix), NULL, &(size_t){0}, symbol_count(module));
}

struct symbol module_symbol_like(const struct module *module, const char *pattern)
{
    return find_symbol(module, pattern, strcspn(pattern, "*?"), pattern, &(size_t){0}, symbol_count(module));
}

size_t module_symbols_like(const struct module *module, const char *pattern, struct symbol *found,
                           size_t room)
{
    size_t taken = 0;
    for (size_t next = 0, count = symbol_count(module); taken < room;) {
        struct symbol symbol = find_symbol(module, pattern, strcspn(pattern, "*?"), pattern, &next, count);
        if (!symbol.name)
            break;
        if (symbol.address)
            found[taken++] = symbol;
    }
    return taken;
}

bool module_patch(void **slot, void *value)
{
    // The page stays writable: it may hold lazily bound slots, which the loader is yet to fill.
    uintptr_t page = (uintptr_t)getpagesize();
    if (mprotect((void *)round_down((uintptr_t)slot, page), page, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    return true;
}

static void redirect_table(const struct module *module, int table_tag, int size_tag,
                           const struct redirection *redirections)
{
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    const ElfW(Rela) *table = dynamic_table(module, table_tag);
    size_t count = table && symbols && names ? dynamic_value(module, size_tag) / sizeof *table : 0;
    // The relative ones come first, and are most of them.
    for (size_t i = table_tag == DT_RELA ? dynamic_value(module, DT_RELACOUNT) : 0; i < count; i++) {
        uint64_t type = ELF64_R_TYPE(table[i].r_info);
        if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64)
            continue;
        const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        for (const struct redirection *wanted = redirections; wanted->name; wanted++)
            if (*name == *wanted->name && !strcmp(name, wanted->name))
                module_patch((void **)(module->base + table[i].r_offset), wanted->replacement);
    }
}

void module_redirect(const struct module *module, const struct redirection *redirections)
{
    redirect_table(module, DT_JMPREL, DT_PLTRELSZ, redirections);
    redirect_table(module, DT_RELA, DT_RELASZ, redirections);
}

static int redirect_module(struct dl_phdr_info *info, size_t size, void *redirections)
{
    struct module module = describe(info);
    // CUPTI calls its own entry points.
    if (!text_starts(path_name(module.path), "libcupti"))
        module_redirect(&module, redirections);
    return 0;
}

void modules_redirect(const struct redirection *redirections)
{
    dl_iterate_phdr(redirect_module, (void *)redirections);
}

void module_replace(const struct module *library, const struct redirection *redirections)
{
    ElfW(Sym) *symbols = (ElfW(Sym) *)dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    for (size_t i = 0, count = symbol_count(library); i < count; i++)
        for (const struct redirection *wanted = redirections; wanted->name; wanted++)
            if (symbols[i].st_shndx != SHN_UNDEF && !strcmp(names + symbols[i].st_name, wanted->name))
                module_patch((void **)&symbols[i].st_value,
                             (void *)((uintptr_t)wanted->replacement - library->base));
    modules_redirect(redirections);
}
