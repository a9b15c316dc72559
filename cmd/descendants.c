#include "cmd/descendants.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/containers.h"

// The children of the shell that became us, as for `> >(tee log)`.
static pid_t *inherited;

struct process_link {
    pid_t pid, parent;
};

static struct process_link *list_processes(void)
{
    struct process_link *links = NULL;
    glob_t found = {0};
    glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char text[512] = "";
        FILE *file = fopen(found.gl_pathv[i], "re");
        if (!file)
            continue;
        // "PID (NAME) STATE PARENT", where the name may hold anything.
        const char *name_end = fread(text, 1, sizeof text - 1, file) ? strrchr(text, ')') : NULL;
        if (name_end && strlen(name_end) > 4)
            arrput(links, ((struct process_link){(pid_t)strtol(text, NULL, 10),
                                                 (pid_t)strtol(name_end + 4, NULL, 10)}));
        fclose(file);
    }
    globfree(&found);
    return links;
}

static bool is_inherited(pid_t pid)
{
    FOR_EACH (each, inherited)
        if (*each == pid)
            return true;
    return false;
}

pid_t *descendants_list(void)
{
    // With no child, there is no need to read of every process on the host.
    if (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) != 0)
        return NULL;
    struct process_link *links = list_processes();
    pid_t *tree = NULL;
    for (ptrdiff_t i = -1; i < arrlen(tree) && i < arrlen(links); i++)
        FOR_EACH (link, links)
            if (link->parent == (i < 0 ? getpid() : tree[i]) && !is_inherited(link->pid))
                arrput(tree, link->pid);
    arrfree(links);
    return tree;
}

void descendants_keep(void)
{
    static bool keeping;
    if (!keeping)
        inherited = descendants_list();
    keeping = true;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}
