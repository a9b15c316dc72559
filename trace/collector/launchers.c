#include "trace/collector/launchers.h"

#include <string.h>
#include <unistd.h>

#include "lib/heap.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/ranks.h"

struct name {
    char text[PATH_MAX];
    bool has_host, has_pid, has_rank;
};

#define APPEND(name, ...) text_append((name)->text, sizeof(name)->text, __VA_ARGS__)

static void append_word(struct name *name, const char *word)
{
    for (; *word; word++)
        APPEND(name, "%c", *word == '/' ? '_' : *word);
}

static void append_job(struct name *name)
{
    static const char *const variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID",
                                            "TORCHELASTIC_RUN_ID"};
    const char *job = NULL;
    for (size_t i = 0; !job && i < COUNT_OF(variables); i++)
        job = getenv(variables[i]);
    append_word(name, job ? job : "local");
    APPEND(name, "-%d", MAX(rank_variable("SLURM_RESTART_COUNT"), 0));
    if (rank_variable("TORCHELASTIC_RESTART_COUNT") > 0)
        APPEND(name, "-%d", rank_variable("TORCHELASTIC_RESTART_COUNT"));
}

static bool append_field(struct name *name, char letter, int rank)
{
    char host[HOST_NAME_MAX + 1] = "";
    switch (letter) {
    case 'h':
        (void)gethostname(host, sizeof host - 1);
        append_word(name, host);
        return name->has_host = true;
    case 'p':
        APPEND(name, "%d", (int)getpid());
        return name->has_pid = true;
    case 'r':
        APPEND(name, "%d", MAX(rank, 0));
        return name->has_rank = true;
    case 'j':
        append_job(name);
        return true;
    case '%':
        APPEND(name, "%%");
        return true;
    default:
        return false;
    }
}

bool launcher_trace_path(const char *pattern, char **path, struct error *error)
{
    struct rank own = rank_of_process();
    struct name name = {""};
    for (const char *at = pattern; *at; at++) {
        if (*at != '%')
            APPEND(&name, "%c", *at);
        else if (!append_field(&name, *++at, own.rank))
            return FAIL(error, "-o has no field '%%%.1s'; it takes %%h, %%p, %%r, %%j and %%%%", at);
    }
    bool alone = own.rank <= 0 && own.ranks <= 1;
    if (alone || name.has_rank || name.has_pid || (name.has_host && own.ranks_on_host == 1)) {
        *path = heap_copy(name.text);
        return true;
    }
    // A dot in a host's name starts no extension.
    const char *dot = strrchr(path_name(pattern), '.');
    const char *extension = dot && !strchr(dot, '%') ? dot : "";
    *path = heap_format("%.*s.%d%s", (int)sub_saturating(strlen(name.text), strlen(extension)), name.text,
                        own.rank, extension);
    return true;
}

#define CONTAINER "runs its command in a container, which the recorder does not reach"
#define RANKS "may start ranks on other hosts, which are not recorded"
#define QUEUE "only submits the job, which is not recorded"
#define REMOTE "runs its command elsewhere, where it is not recorded"

static const struct {
    const char *programs, *why, *before;
} launchers[] = {
    {" docker podman nerdctl ", CONTAINER, "run OPTIONS IMAGE"},
    {" apptainer singularity ", CONTAINER, "exec --nv IMAGE"},
    {" enroot ", CONTAINER, "start CONTAINER"},
    {" shifter ch-run ", CONTAINER, "OPTIONS"},
    {" srun mpirun mpiexec orterun jsrun aprun ", RANKS, "OPTIONS"},
    {" flux ", RANKS, "run OPTIONS"},
    {" sbatch qsub bsub ", QUEUE, NULL},
    {" ssh ", REMOTE, "HOST"},
    {" kubectl ", REMOTE, "exec POD --"},
    {" sudo ", "drops the variables that let the recorder in", "OPTIONS"},
};

char *launcher_advice(char *const *command)
{
    while (command[1] && (text_equal(path_name(*command), "env") || text_has(*command, "=")))
        command++;
    const char *program = path_name(*command);
    // Debian has mpirun.openmpi and mpiexec.hydra. A script called ssh.py is no launcher.
    char word[64] = "";
    text_append(word, sizeof word, " %.*s ", (int)strcspn(program, text_starts(program, "mpi") ? "." : ""),
                program);
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        if (!text_has(launchers[i].programs, word))
            continue;
        if (launchers[i].before)
            return heap_format("%s %s. Put gpumem inside it: %s %s gpumem record -- COMMAND", program,
                               launchers[i].why, program, launchers[i].before);
        return heap_format(
            "%s %s. Put gpumem inside the job's script: %sgpumem record -o trace.%%j.db -- COMMAND", program,
            launchers[i].why, text_equal(program, "sbatch") ? "srun " : "");
    }
    return NULL;
}
