// Where a process stands in a parallel job, as its launcher tells it.
#pragma once

#include <limits.h>
#include <stdlib.h>

#include "lib/array.h"

struct rank {
    int rank, ranks, ranks_on_host; // each is -1 where it is not told
};

static inline int rank_variable(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    long number = value && *value >= '0' && *value <= '9' ? strtol(value, NULL, 10) : -1;
    return number <= INT_MAX ? (int)number : -1;
}

static inline struct rank rank_of_process(void)
{
    // Innermost first, as in: sbatch, mpirun, torchrun.
    static const struct {
        const char *rank, *ranks, *ranks_on_host, *hosts;
    } launchers[] = {
        {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
        {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
        {"PALS_RANKID", NULL, "PALS_LOCAL_SIZE"},
        {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", NULL, "FLUX_JOB_NNODES"},
        {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", NULL, "SLURM_STEP_NUM_NODES"},
        // A batch script has SLURM_PROCID and SLURM_NTASKS too, but runs once.
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, "SLURM_STEP_NUM_NODES"},
    };
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        struct rank found = {rank_variable(launchers[i].rank), rank_variable(launchers[i].ranks),
                             rank_variable(launchers[i].ranks_on_host)};
        if (found.ranks > 0 && found.ranks == rank_variable(launchers[i].hosts))
            found.ranks_on_host = 1;
        if (found.rank >= 0)
            return found;
    }
    return (struct rank){-1, -1, -1};
}
