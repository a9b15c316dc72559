#include "cmd/live/examination.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/live/onlooker.h"
#include "cmd/load.h"
#include "lib/containers.h"
#include "report/live/forecast.h"
#include "report/live/standing.h"

enum {
    MOST_FIXES = 3
};

bool examination_start(struct examination *examination, const char *path, int64_t now_us)
{
    *examination = (struct examination){.answer_file = memfd_create("gpumem", MFD_CLOEXEC)};
    char now[24];
    snprintf(now, sizeof now, "%" PRId64, now_us);
    char *const arguments[] = {"gpumem", EXAMINATION_WORD, (char *)path, now, NULL};
    // Signals to the process group are for the job.
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t files;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawn_file_actions_init(&files);
    bool ok = !posix_spawn_file_actions_adddup2(&files, examination->answer_file, STDOUT_FILENO) &&
              !posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
              !posix_spawn(&examination->pid, "/proc/self/exe", &files, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    if (!ok) {
        close(examination->answer_file);
        *examination = (struct examination){0};
    }
    return ok;
}

static void read_answer(struct examination *examination)
{
    char text[16384], *rest = text;
    ssize_t size = pread(examination->answer_file, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    for (const char *line; (line = strtok_r(rest, "\n", &rest));)
        arrput(examination->lines, heap_copy(line));
}

bool examination_ended(struct examination *examination)
{
    int status = 0;
    if (!examination->pid)
        return true;
    struct rusage used = {0};
    if (!wait4(examination->pid, &status, WNOHANG, &used))
        return false;
    examination->cost_us = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 + used.ru_utime.tv_usec +
                           used.ru_stime.tv_usec;
    examination->pid = 0;
    read_answer(examination);
    close(examination->answer_file);
    examination->outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    return true;
}

void examination_free(struct examination *examination)
{
    if (examination->pid) {
        kill(examination->pid, SIGKILL);
        waitpid(examination->pid, NULL, 0);
        close(examination->answer_file);
    }
    FOR_EACH (line, examination->lines)
        free(*line);
    arrfree(examination->lines);
    *examination = (struct examination){0};
}

static void tell(const struct report *report, const struct finding *finding, const char *forecast)
{
    printf("%s %d\n%s: ", finding->kind, finding->line, severity_name(finding->severity));
    FOR_EACH (rank, arrlen(report->job->ranks) > 1 ? report->job->ranks : NULL)
        if (rank->gpu_in_trace == finding->gpu)
            printf("on %s, ", rank->name);
    if (forecast)
        printf("at this rate %s: ", forecast);
    printf("%s [%s]\n", finding->summary, finding->kind);
    for (ptrdiff_t i = 0; i < arrlen(finding->fixes) && i < (forecast ? 1 : MOST_FIXES); i++)
        printf("  %s: %s\n", i ? " or" : "fix", finding->fixes[i]);
}

// That of the rank which a report would be about, as another's may only follow from it.
static const struct finding *verdict_of(const struct report *report)
{
    const struct finding *first = NULL;
    FOR_EACH (finding, report->findings)
        if (finding->severity == SEVERITY_ERROR &&
            (!first || (finding->gpu == report->first_gpu && first->gpu != finding->gpu)))
            first = finding;
    return first;
}

static enum outcome_of_examination look_ahead(struct opened_report *opened, int64_t now_us)
{
    struct forecasts forecasts;
    struct followers followers = {0};
    struct error error;
    followers_add(&followers, forecasts_start(&forecasts, &opened->report));
    const struct forecast *pressing = NULL;
    if (forecasts.all && followers_pass(&followers, opened->trace, &error)) {
        forecasts_finish(&forecasts, now_us);
        FOR_EACH (forecast, forecasts.all)
            pressing = !pressing && forecast->is_pressing ? forecast : pressing;
    }
    if (pressing)
        tell(&opened->report, pressing->finding, forecast_text(opened->report.catalog, pressing).text);
    forecasts_free(&forecasts);
    return pressing ? EXAMINED_GROWTH : EXAMINED_FINE;
}

static enum outcome_of_examination examine(struct opened_report *opened, int64_t now_us)
{
    const struct report *report = &opened->report;
    const struct finding *verdict = verdict_of(report);
    if (!verdict)
        return report->catalog->run.finished ? EXAMINED_FINE : look_ahead(opened, now_us);
    if (!error_stands(report, verdict->gpu, now_us))
        return EXAMINED_UNSETTLED;
    tell(report, verdict, NULL);
    return EXAMINED_ERROR;
}

int examination_run(int count, char **arguments)
{
    if (count != 3)
        return FAULT_INPUT;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    onlooker_give_way();
    struct job job;
    struct opened_report opened = {0};
    struct error error;
    bool ok = cli_read_job((char *[]){arguments[1], NULL}, &(struct report_options){0},
                           (struct rank_choice){-1, -1}, &job, &opened, &error);
    int status = ok ? (int)examine(&opened, strtoll(arguments[2], NULL, 10)) : (int)error.fault;
    cli_close_report(&opened);
    job_free(&job);
    return status;
}
