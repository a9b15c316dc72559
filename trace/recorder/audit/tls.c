#include "trace/recorder/audit/tls.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "lib/text.h"

static char **program_arguments;

__attribute__((constructor)) static void keep_arguments(int count, char **arguments)
{
    program_arguments = arguments;
}

static bool needs_static_block(const struct link_map *library)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FLAGS)
            return entry->d_un.d_val & DF_STATIC_TLS;
    return false;
}

static size_t block_size(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ElfW(Ehdr) header;
    ElfW(Phdr) segment = {0};
    bool ok = read(file, &header, sizeof header) == sizeof header;
    for (size_t i = 0; ok && i < header.e_phnum && segment.p_type != PT_TLS; i++)
        ok = pread(file, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) ==
             sizeof segment;
    close(file);
    return ok && segment.p_type == PT_TLS ? segment.p_memsz + segment.p_align : 0;
}

// False where the list was not what brought us in.
static bool leave_audit_list(void)
{
    char *list = getenv("LD_AUDIT"), entries[2 * PATH_MAX] = "", others[sizeof entries] = "";
    text_append(entries, sizeof entries, "%s", list ? list : "");
    bool listed = false;
    for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));) {
        if (text_equal(path_name(entry), "libgpumem-audit.so"))
            listed = true;
        else
            text_append(others, sizeof others, "%s%s", *others ? ":" : "", entry);
    }
    return listed && (*others ? setenv("LD_AUDIT", others, true) : unsetenv("LD_AUDIT")) == 0;
}

void tls_admit(const struct link_map *library)
{
    static size_t used;
    used += needs_static_block(library) ? block_size(library->l_name) : 0;
    // A loader that was run as a command has no base, and has taken its own arguments off the list.
    char program[PATH_MAX] = "";
    if (used > TLS_ROOM && getauxval(AT_BASE) &&
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 && leave_audit_list())
        execv(program, program_arguments);
}
