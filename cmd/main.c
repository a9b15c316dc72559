#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/cli.h"
#include "cmd/live/examination.h"
#include "cmd/progress_line.h"
#include "lib/array.h"
#include "lib/heap.h"
#include "lib/text.h"

static const struct verb *const verbs[] = {&record_verb, &watch_verb, &report_verb, &replay_verb,
                                           &tune_verb,   &fit_verb,   &diff_verb,   &import_verb,
                                           &export_verb, &doctor_verb};

static void print_usage(FILE *out)
{
    fputs("usage: gpumem VERB [OPTIONS]\n\n"
          "Records a CUDA program's GPU memory, explains it, and replays it under other allocators.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        fprintf(out, "  %-8s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs("\nStart with: gpumem record -- python train.py\n"
          "'gpumem VERB --help' lists a verb's options; 'gpumem --version' gives the version.\n",
          out);
}

static void out_of_memory(void)
{
    cli_say("the host is out of memory");
    _exit(FAULT_MACHINE);
}

static void check_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    cli_say("cannot write the result: %s", strerror(errno));
    _exit(FAULT_MACHINE);
}

static int run(const struct verb *verb, int count, char **arguments)
{
    progress_line_start(verb->name, PROGRESS_DELAY_US);
    int status = verb->run(count, arguments);
    progress_line_stop();
    return status;
}

int main(int count, char **arguments)
{
    heap_on_exhaustion(out_of_memory);
    atexit(check_output);
    const char *word = count > 1 ? arguments[1] : NULL;
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (text_equal(word, verbs[i]->name))
            return run(verbs[i], count - 1, arguments + 1);
        if (text_equal(word, "help") && text_equal(arguments[2], verbs[i]->name))
            return verbs[i]->run(2, (char *[]){arguments[2], "--help", NULL});
    }
    if (text_equal(word, EXAMINATION_WORD))
        return examination_run(count - 1, arguments + 1);
    if (text_equal(word, "--version")) {
        puts("gpumem " GPUMEM_VERSION);
        return EXIT_FINE;
    }
    bool asked = text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
    if (word && !asked)
        cli_say("unknown verb '%s'", word);
    print_usage(asked ? stdout : stderr);
    return asked ? EXIT_FINE : FAULT_INPUT;
}
