#include "cmd/doctor/doctor.h"

#include <limits.h>
#include <stdlib.h>

#include "cmd/cli.h"
#include "cmd/progress_line.h"
#include "lib/files.h"

struct visit {
    struct doctor doctor;
    bool driver_only;
};

static bool take(void *settings, int option, const char *value, struct error *error)
{
    struct visit *visit = settings;
    if (option == 'd') {
        visit->driver_only = true;
        return true;
    }
    visit->doctor.python = value;
    return *value || FAIL(error, "name a program");
}

static void print(const struct checkup *checkup)
{
    static const char *const words[] = {
        [HEALTH_FINE] = "ok", [HEALTH_LIMITED] = "limited", [HEALTH_MISSING] = "missing"};
    progress_line_hide();
    printf("%-8s %-8s %s\n", words[checkup->health], checkup->subject, checkup->text);
    if (checkup->fix)
        printf("%17s fix: %s\n", "", checkup->fix);
    fflush(stdout);
    progress_line_show();
}

static void offer_sample(void)
{
    char *shipped, path[PATH_MAX];
    struct error error;
    if (!file_shipped("../../share/gpumem/samples/train.db", &shipped, &error))
        return;
    if (realpath(shipped, path))
        printf("Try: gpumem report %s\n", path);
    free(shipped);
}

static int run(int count, char **arguments)
{
    struct visit visit = {.doctor.tell = print};
    char **operands = cli_parse(&doctor_verb, count, arguments, &visit);
    if (*operands)
        cli_usage_error(&doctor_verb, "doctor takes no operand, but got '%s'", *operands);
    struct error error;
    if (getenv(DOCTOR_PROBE_VARIABLE))
        return doctor_use_gpu(&error) ? EXIT_FINE : cli_fail(&error);
    if (visit.driver_only)
        return doctor_finds_gpu(&visit.doctor) ? EXIT_FINE : FAULT_MACHINE;
    if (!doctor_examine(&visit.doctor, &error))
        return cli_fail(&error);
    progress_line_stop();
    if (!visit.doctor.lacking) {
        puts("\nThis machine can record. Next: gpumem record -- python train.py");
        return EXIT_FINE;
    }
    puts("\nThis machine cannot record yet. The other verbs work on any trace, with no GPU.");
    offer_sample();
    return FAULT_MACHINE;
}

const struct verb doctor_verb = {
    .name = "doctor",
    .summary = "check that this machine can record, and say how to mend it",
    .help =
        "usage: gpumem doctor [--python=PROGRAM] [--driver]\n\n"
        "Checks gpumem's own files, the driver, NVML, CUPTI, and each of PyTorch, CuPy, RMM, JAX and TensorFlow\n"
        "that is installed, by recording one small allocation on the first GPU. Exits 3 if recording cannot work.\n\n"
        "  --python=PROGRAM  the Python whose frameworks to try (default: python3)\n"
        "  --driver          check only for a driver and a GPU, and put nothing on it\n",
    .short_options = ":",
    .options =
        (const struct option[]){
            {"python", required_argument, NULL, 'p'}, {"driver", no_argument, NULL, 'd'}, HELP_OPTION, {0}},
    .take = take,
    .run = run,
};
