// Prints the options that a verb's parser takes: the long name, the letter or "-", and whether it has a
// value.
#include <ctype.h>
#include <dlfcn.h>
#include <string.h>

#include "cmd/cli.h"

int main(int count, char **arguments)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s_verb", arguments[1]);
    const struct verb *verb = dlsym(RTLD_DEFAULT, symbol);
    if (!verb)
        return 1;
    for (const struct option *option = verb->options; option->name; option++) {
        bool lettered = option->val == 'h' || (option->val < 128 && isalpha(option->val) &&
                                               strchr(verb->short_options, option->val));
        printf("%s %c %d\n", option->name, lettered ? option->val : '-', option->has_arg != no_argument);
    }
    return 0;
}
