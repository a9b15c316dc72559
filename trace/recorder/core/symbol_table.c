#include "trace/recorder/core/symbol_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct image {
    const char *bytes;
    size_t size;
};

static const void *part(struct image image, uint64_t offset, uint64_t size)
{
    return offset <= image.size && size <= image.size - offset ? image.bytes + offset : NULL;
}

static bool matches(const char *wanted, const char *name, size_t room)
{
    size_t i = 0;
    while (i < room && wanted[i] && wanted[i] == name[i])
        i++;
    return i < room && (wanted[i] == name[i] || wanted[i] == '*');
}

static void search_table(struct image image, const ElfW(Shdr) * table, const ElfW(Shdr) * strings,
                         uintptr_t base, struct symbol *wanted)
{
    const ElfW(Sym) *symbols = part(image, table->sh_offset, table->sh_size);
    const char *names = part(image, strings->sh_offset, strings->sh_size);
    for (size_t i = 0; symbols && names && i < table->sh_size / sizeof *symbols; i++) {
        size_t at = symbols[i].st_name;
        for (struct symbol *symbol = wanted; symbol->name && at < strings->sh_size; symbol++) {
            if (symbols[i].st_shndx != SHN_UNDEF &&
                matches(symbol->name, names + at, strings->sh_size - at)) {
                symbol->address = (void *)(base + symbols[i].st_value);
                symbol->size = symbols[i].st_size;
            }
        }
    }
}

static void search(struct image image, uintptr_t base, struct symbol *wanted)
{
    const ElfW(Ehdr) *header = part(image, 0, sizeof *header);
    const ElfW(Shdr) *sections =
        header ? part(image, header->e_shoff, header->e_shnum * sizeof *sections) : NULL;
    for (size_t i = 0; sections && i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB && sections[i].sh_link < header->e_shnum)
            search_table(image, &sections[i], &sections[sections[i].sh_link], base, wanted);
}

void symbol_table_find(const struct module *module, struct symbol *wanted)
{
    int file = open(*module->path ? module->path : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    struct stat status;
    void *bytes = fstat(file, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                      : MAP_FAILED;
    close(file);
    if (bytes == MAP_FAILED)
        return;
    search((struct image){bytes, (size_t)status.st_size}, module->base, wanted);
    munmap(bytes, (size_t)status.st_size);
}
