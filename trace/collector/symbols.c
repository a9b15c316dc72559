#include "trace/collector/symbols.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/collector/demangle.h"
#include "trace/spool/build_id.h"
#include "trace/spool/records.h"

struct function {
    uint64_t start, size;
    const char *name;
};

struct binary {
    char *key; // its build id and its path
    Elf *elf;
    Dwarf *dwarf;
    // Sorted. libdw's own search is linear, and PyTorch's libraries have half a million.
    struct function *functions;
};

struct symbols {
    struct binary *binaries;
    struct {
        struct position {
            const char *module;
            uint64_t offset;
        } key;
        struct frame *value; // outermost first
    } * learned;
};

struct symbols *symbols_create(void)
{
    struct symbols *symbols = HEAP_NEW(struct symbols);
    sh_new_arena(symbols->binaries);
    elf_version(EV_CURRENT);
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    for (ptrdiff_t i = 0; i < shlen(symbols->binaries); i++) {
        arrfree(symbols->binaries[i].functions);
        dwarf_end(symbols->binaries[i].dwarf);
        elf_end(symbols->binaries[i].elf);
    }
    for (ptrdiff_t i = 0; i < hmlen(symbols->learned); i++)
        arrfree(symbols->learned[i].value);
    hmfree(symbols->learned);
    shfree(symbols->binaries);
    free(symbols);
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct function *)a)->start, ((const struct function *)b)->start);
}

static void read_functions(struct binary *binary)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size && symbol.st_shndx != SHN_UNDEF)
                arrput(binary->functions,
                       ((struct function){symbol.st_value, symbol.st_size,
                                          elf_strptr(binary->elf, header.sh_link, symbol.st_name)}));
    }
    ARRAY_SORT(binary->functions, by_start);
}

static bool is_build(Elf *elf, const char *wanted)
{
    const void *bytes;
    ssize_t size = wanted ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    return !wanted || (size > 0 && text_equal(build_id_of(bytes, (size_t)size).text, wanted));
}

// A binary that cannot be read gives frames with no names.
static const struct binary *binary_at(struct symbols *symbols, const char *path, const char *build_id)
{
    char key[SPOOL_LONGEST_TEXT + sizeof(struct build_id)] = "";
    text_append(key, sizeof key, "%.32s%s", build_id ? build_id : "", path);
    if (shgeti(symbols->binaries, key) < 0) {
        struct binary binary = {.key = key};
        int file = *path == '/' ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
        binary.elf = file < 0 ? NULL : elf_begin(file, ELF_C_READ_MMAP, NULL);
        if (binary.elf && is_build(binary.elf, build_id)) {
            elf_cntl(binary.elf, ELF_C_FDDONE);
            read_functions(&binary);
            binary.dwarf = dwarf_begin_elf(binary.elf, DWARF_C_READ, NULL);
            if (binary.dwarf)
                dwarf_new_oom_handler(binary.dwarf, heap_exhausted);
        }
        if (file >= 0)
            close(file);
        shputs(symbols->binaries, binary);
    }
    return shgetp(symbols->binaries, key);
}

static int holds_offset(const void *offset, const void *element)
{
    const struct function *function = element;
    uint64_t at = *(const uint64_t *)offset;
    return at < function->start ? -1 : at - function->start >= function->size;
}

const char *symbols_plain_name(struct catalog *catalog, const char *name)
{
    char *plain = demangle(name);
    const char *text = catalog_text(catalog, plain);
    free(plain);
    return text;
}

static bool find_unit(Dwarf *dwarf, uint64_t offset, Dwarf_Die *unit)
{
    if (dwarf_addrdie(dwarf, offset, unit))
        return true;
    // clang writes no address index.
    for (Dwarf_CU *next = NULL; dwarf_get_units(dwarf, next, &next, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, offset) > 0)
            return true;
    return false;
}

static const char *attribute_text(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word attribute_number(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) == 0 ? number : 0;
}

static const char *file_text(struct catalog *catalog, Dwarf_Die *unit, const char *file)
{
    const char *folder = attribute_text(unit, DW_AT_comp_dir);
    if (!file || *file == '/' || !folder)
        return catalog_text(catalog, file);
    char *path = heap_format("%s/%s", folder, file);
    const char *text = catalog_text(catalog, path);
    free(path);
    return text;
}

// Appends the inlined calls at the frame's offset, and leaves it at the line of the outermost one.
static void add_source(struct catalog *catalog, Dwarf_Die *unit, struct frame *frame, struct frame **frames)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, frame->offset);
    int number;
    Dwarf_Files *files;
    if (!line || dwarf_lineno(line, &number) != 0 || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;
    frame->file = file_text(catalog, unit, dwarf_linesrc(line, NULL, NULL));
    frame->line = number;
    // The first list follows where an inlined function was written; the second, where it was put.
    Dwarf_Die *written = NULL, *scopes = NULL;
    int depth =
        dwarf_getscopes(unit, frame->offset, &written) > 0 ? dwarf_getscopes_die(written, &scopes) : 0;
    for (int i = 0; i < depth && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        const char *name = attribute_text(&scopes[i], DW_AT_linkage_name);
        arrput(*frames, *frame);
        arrlast(*frames).function =
            symbols_plain_name(catalog, name ? name : attribute_text(&scopes[i], DW_AT_name));
        frame->file = file_text(
            catalog, unit, dwarf_filesrc(files, attribute_number(&scopes[i], DW_AT_call_file), NULL, NULL));
        frame->line = (int64_t)attribute_number(&scopes[i], DW_AT_call_line);
    }
    free(written);
    free(scopes);
}

void symbols_learn(struct symbols *symbols, const struct catalog *catalog)
{
    FOR_EACH (frame, catalog->frames) {
        struct position position = {frame->module, frame->offset};
        if (!frame->module)
            continue;
        struct frame *frames = hmget(symbols->learned, position);
        arrput(frames, *frame);
        hmput(symbols->learned, position, frames);
    }
}

void symbols_look_up(struct symbols *symbols, struct catalog *catalog, const char *module,
                     const char *build_id, uint64_t offset, struct frame **frames)
{
    struct frame frame = {.module = catalog_text(catalog, module), .offset = offset};
    const struct frame *learned = hmget(symbols->learned, ((struct position){frame.module, offset}));
    for (size_t i = arrlenu(learned); i--;)
        arrput(*frames, learned[i]);
    if (learned)
        return;
    const struct binary *binary = binary_at(symbols, module, build_id);
    const struct function *function =
        binary->functions
            ? bsearch(&offset, binary->functions, arrlenu(binary->functions), sizeof *function, holds_offset)
            : NULL;
    if (function)
        frame.function = symbols_plain_name(catalog, function->name);
    Dwarf_Die unit;
    if (binary->dwarf && find_unit(binary->dwarf, offset, &unit))
        add_source(catalog, &unit, &frame, frames);
    arrput(*frames, frame);
}
