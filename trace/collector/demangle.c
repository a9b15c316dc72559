#include "trace/collector/demangle.h"

#include <dlfcn.h>
#include <string.h>

#include "lib/heap.h"
#include "lib/text.h"

typedef char *demangler(const char *symbol, char *buffer, size_t *size, int *status);

// A machine that runs C++ programs has libstdc++, so we need not carry it.
static demangler *find_demangler(void)
{
    static demangler *found;
    static bool looked;
    if (!looked) {
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
        found = library ? dlsym(library, "__cxa_demangle") : NULL;
        looked = true;
    }
    return found;
}

static void shorten(char *name)
{
    static const char anonymous[] = "(anonymous namespace)::";
    char *out = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (text_starts(at, anonymous)) {
            at += strlen(anonymous) - 1;
        } else if (!depth && text_starts(at, "operator") && (out == name || out[-1] == ':')) {
            size_t length = strlen("operator") + (text_starts(at, "operator()") ? 2 : 0);
            length += strcspn(at + length, "(");
            out = (char *)memmove(out, at, length) + length;
            break;
        } else if (!depth && *at == '(') {
            break;
        } else if (strchr("<[{", *at)) {
            depth++;
        } else if (strchr(">]}", *at)) {
            depth--;
        } else if (!depth && *at == ' ') {
            out = name;
        } else if (!depth) {
            *out++ = *at;
        }
    }
    *out = '\0';
}

char *demangle(const char *symbol)
{
    demangler *expand = text_starts(symbol, "_Z") ? find_demangler() : NULL;
    int status;
    char *name = expand ? expand(symbol, NULL, NULL, &status) : NULL;
    if (!name)
        return heap_copy(symbol);
    shorten(name);
    return name;
}
