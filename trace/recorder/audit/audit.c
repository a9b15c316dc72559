// An LD_AUDIT library. The loader asks it about every binding of a symbol, by linking or by dlsym, and for
// the entry points of CUDA's libraries it answers with a thunk into the recorder. It is in every process of
// the command, so it does nothing else, and loads the recorder only when there is something to tell.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>

#include "lib/text.h"
#include "trace/model/libraries.h"
#include "trace/recorder/audit/binding.h"
#include "trace/recorder/audit/profilers.h"
#include "trace/recorder/audit/tls.h"
#include "trace/recorder/entry.h"
#include "trace/spool/injection.h"

extern const char audit_thunks[], audit_first_call[], audit_pass_through[];
void audit_load_recorder(void);

struct binding audit_bindings[BINDING_COUNT];
const void *_Atomic audit_target = audit_first_call;
static atomic_size_t bound;
static bool started;

// A module's cookie is its row in the table of libraries, or one of these.
enum {
    COOKIE_CUPTI = 1,
    COOKIE_RECORDER,
};

void *audit_recorder_symbol(const char *name)
{
    Dl_info own;
    char path[PATH_MAX];
    if (!dladdr(audit_thunks, &own))
        return NULL;
    snprintf(path, sizeof path, "%.*s" RECORDER_FILE, (int)(path_name(own.dli_fname) - own.dli_fname),
             own.dli_fname);
    void *recorder = dlmopen(LM_ID_BASE, path, RTLD_NOW | RTLD_LOCAL);
    return recorder ? dlsym(recorder, name) : NULL;
}

void audit_load_recorder(void)
{
    const void *target = audit_recorder_symbol("gpumem_library_call");
    audit_target = target ? target : audit_pass_through;
}

// Under the first version of the interface, glibc misses eager bindings and slows down every lazy one.
EXPORTED unsigned la_version(unsigned version)
{
    return version >= 2 ? 2 : 0;
}

EXPORTED void la_activity(uintptr_t *cookie, unsigned flag)
{
    started |= flag == LA_ACT_CONSISTENT;
}

// CUDA will never load a recorder that has lost its place, and only the recorder can say so.
EXPORTED void la_preinit(uintptr_t *cookie)
{
    bool (*start)(void) = injection_rival() ? audit_recorder_symbol("gpumem_start") : NULL;
    if (start)
        start();
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie)
{
    if (!started && lmid == LM_ID_BASE)
        tls_admit(map);
    const struct library *library = lmid == LM_ID_BASE ? library_of_file(map->l_name) : NULL;
    const char *name = path_name(map->l_name);
    *cookie = text_starts(name, "libcupti.so")  ? COOKIE_CUPTI
              : text_equal(name, RECORDER_FILE) ? COOKIE_RECORDER
                                                : (uintptr_t)library;
    return LA_FLG_BINDFROM | (library ? LA_FLG_BINDTO : 0);
}

static size_t binding_for(const struct library *library, const char *symbol, uintptr_t function)
{
    for (size_t i = 0; i < bound && i < BINDING_COUNT; i++)
        if (audit_bindings[i].function == function && text_equal(audit_bindings[i].symbol, symbol))
            return i;
    size_t index = bound++;
    if (index < BINDING_COUNT) {
        struct binding *binding = &audit_bindings[index];
        const struct creator *creator = library_creator(library, symbol);
        binding->library = (uint8_t)(library - libraries);
        binding->creator = creator ? (uint8_t)(creator - library->creators + 1) : 0;
        binding->destroys = library_destroys(library, symbol);
        text_append(binding->symbol, sizeof binding->symbol, "%s", symbol);
        binding->function = function;
    }
    return index;
}

// A dozen of these come before every matrix product, and none takes memory.
static bool only_configures(const char *symbol)
{
    static const char *const prefixes[] = {
        "cublasLtMatmulDesc", "cublasLtMatmulPreference", "cublasLtMatrixLayout", "cublasSetStream",
        "cublasSetWorkspace", "cublasSetMathMode",        "cublasSetPointerMode", NULL};
    return text_starts_any(symbol, prefixes);
}

EXPORTED uintptr_t la_symbind64(Elf64_Sym *sym, unsigned ndx, uintptr_t *refcook, uintptr_t *defcook,
                                unsigned *flags, const char *symname)
{
    // For dlsym the loader asks about any library's symbols. A library's calls of itself are left alone.
    const struct library *library = *defcook && *defcook != *refcook ? library_of_symbol(symname) : NULL;
    *flags |= LA_SYMB_NOPLTENTER | LA_SYMB_NOPLTEXIT;
    if (*defcook == COOKIE_CUPTI && *flags & LA_SYMB_DLSYM && *refcook != COOKIE_CUPTI &&
        *refcook != COOKIE_RECORDER)
        return profilers_bind(symname, sym->st_value);
    if ((uintptr_t)library != *defcook || !library || ELF64_ST_TYPE(sym->st_info) != STT_FUNC ||
        only_configures(symname))
        return sym->st_value;
    size_t index = binding_for(library, symname, sym->st_value);
    return index < BINDING_COUNT ? (uintptr_t)(audit_thunks + index * THUNK_SIZE) : sym->st_value;
}
