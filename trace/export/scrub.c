#include "trace/export/scrub.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"

#define SLASHES "/\\"
#define AROUND_PATHS " \"'`()[]{}<>,;=|"

static void learn(struct scrubber *scrubber, const char *text, size_t length, const char *stand_in)
{
    // A single letter tells nothing, and would be found everywhere.
    if (length < 2)
        return;
    char *secret = heap_format("%.*s", (int)length, text);
    shput(scrubber->known, secret, stand_in);
    free(secret);
}

static void learn_host(struct scrubber *scrubber, const char *host)
{
    if (!host)
        return;
    learn(scrubber, host, strlen(host), "[host]");
    if (!isdigit((unsigned char)*host))
        learn(scrubber, host, strcspn(host, "."), "[host]");
}

// A trace has no field for the user, but paths give the name away.
static void learn_users(struct scrubber *scrubber, const char *text)
{
    static const char *const homes[] = {"/home/", "/users/", "/Users/", "\\Users\\", "/torchinductor_"};
    for (size_t i = 0; text && i < COUNT_OF(homes); i++) {
        for (const char *at = text; (at = strstr(at, homes[i]));) {
            at += strlen(homes[i]);
            learn(scrubber, at, strcspn(at, SLASHES AROUND_PATHS ":"), "[user]");
        }
    }
}

static void learn_command(struct scrubber *scrubber, const char *command)
{
    learn_users(scrubber, command);
    // A lone word is the program's name, which stays as the name of its module.
    if (command && strchr(command, ' '))
        learn(scrubber, command, strlen(command), "[command]");
}

// Free text does not show where a path with a space in it ends.
static void learn_path(struct scrubber *scrubber, const char *path)
{
    learn_users(scrubber, path);
    if (text_starts(path, "/") && strchr(path, ' '))
        learn(scrubber, path, (size_t)(path_name(path) - path - 1), "[path]");
}

bool variable_identifies(const char *name)
{
    static const char *const parts[] = {"HOST", "NODE", "ADDR", "USER",    "NAME",    "JOB",    "PATH", "DIR",
                                        "HOME", "FILE", "PWD",  "PRELOAD", "CLUSTER", "RUN_ID", NULL};
    return text_has_any(name, parts);
}

static void learn_fact(struct scrubber *scrubber, const struct fact *fact)
{
    learn_users(scrubber, fact->value);
    if (text_equal(fact->name, "USER") || text_equal(fact->name, "LOGNAME") || text_ends(fact->name, "_USER"))
        learn(scrubber, fact->value, strlen(fact->value), "[user]");
    else if (text_ends(fact->name, "HOSTNAME") || text_ends(fact->name, "_ADDR"))
        learn_host(scrubber, fact->value);
}

static int longest_first(const void *a, const void *b)
{
    return COMPARE(strlen(((const struct secret *)b)->key), strlen(((const struct secret *)a)->key));
}

void scrubber_init(struct scrubber *scrubber, const struct catalog *catalog)
{
    *scrubber = (struct scrubber){0};
    sh_new_arena(scrubber->known);
    sh_new_arena(scrubber->folders);
    // Whoever shares a trace has mostly recorded it too.
    const char *user = getenv("USER");
    if (user && !text_equal(user, "root"))
        learn(scrubber, user, strlen(user), "[user]");
    learn_command(scrubber, catalog->run.command);
    FOR_EACH (process, catalog->processes) {
        learn_command(scrubber, process->command);
        learn_host(scrubber, process->host);
    }
    FOR_EACH (frame, catalog->frames) {
        learn_path(scrubber, frame->file);
        learn_path(scrubber, frame->module);
    }
    FOR_EACH (note, catalog->notes)
        learn_users(scrubber, note->text);
    FOR_EACH (fact, catalog->facts)
        learn_fact(scrubber, fact);
    for (ptrdiff_t i = 0; i < shlen(scrubber->known); i++)
        arrput(scrubber->secrets, scrubber->known[i]);
    ARRAY_SORT(scrubber->secrets, longest_first);
}

void scrubber_free(struct scrubber *scrubber)
{
    shfree(scrubber->known);
    shfree(scrubber->folders);
    arrfree(scrubber->secrets);
    arrfree(scrubber->result);
}

static void put(struct scrubber *scrubber, const char *text, size_t length)
{
    memcpy(arraddnptr(scrubber->result, length), text, length);
}

// Whether a word goes on across this place.
static bool within_word(const char *start, const char *at)
{
    return at > start && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)*at);
}

static const struct secret *secret_at(const struct secret *secrets, const char *start, const char *at)
{
    if (within_word(start, at))
        return NULL;
    FOR_EACH (secret, secrets)
        if (!strncasecmp(at, secret->key, strlen(secret->key)) &&
            !within_word(start, at + strlen(secret->key)))
            return secret;
    return NULL;
}

// "data/a.npy", "a/b/c" and "/data" are paths. "forward/backward" and "operator/" are not.
static bool is_path(const char *word, size_t length)
{
    size_t slashes = 0;
    for (size_t i = 0; i < length; i++)
        slashes += word[i] == '/' || word[i] == '\\';
    return length > 1 && slashes &&
           (slashes > 1 || strchr("/~", *word) || memchr(word, '.', length) || memmem(word, length, ":/", 2));
}

static const char *append_scrubbed(struct scrubber *scrubber, const char *text, const struct secret *secrets,
                                   bool paths)
{
    for (const char *at = text; *at;) {
        size_t word = paths && (at == text || strchr(AROUND_PATHS, at[-1])) ? strcspn(at, AROUND_PATHS) : 0;
        size_t hidden = is_path(at, word) ? word : 0;
        const char *stand_in = "[path]";
        const struct secret *secret = secret_at(secrets, text, at);
        if (secret && strlen(secret->key) > hidden) {
            hidden = strlen(secret->key);
            stand_in = secret->value;
        }
        put(scrubber, hidden ? stand_in : at, hidden ? strlen(stand_in) : 1);
        at += hidden ? hidden : 1;
    }
    arrput(scrubber->result, '\0');
    return scrubber->result;
}

const char *scrub_text(struct scrubber *scrubber, const char *text)
{
    ARRAY_CLEAR(scrubber->result);
    return text ? append_scrubbed(scrubber, text, scrubber->secrets, true) : NULL;
}

const char *scrub_term(struct scrubber *scrubber, const char *text)
{
    ARRAY_CLEAR(scrubber->result);
    return text ? append_scrubbed(scrubber, text, NULL, true) : NULL;
}

// The end of the path that is the same on every machine.
static const char *public_part(const char *path)
{
    static const char *const roots[] = {"/site-packages/", "/dist-packages/", "\\site-packages\\"};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (strstr(path, roots[i]) && !strstr(strstr(path, roots[i]), ".."))
            return strstr(path, roots[i]);
    return NULL;
}

const char *scrub_file(struct scrubber *scrubber, const char *path)
{
    if (!path)
        return NULL;
    ARRAY_CLEAR(scrubber->result);
    const char *kept = public_part(path);
    if (!kept) {
        kept = path + strlen(path);
        while (kept > path && !strchr(SLASHES, kept[-1]))
            kept--;
        if (kept > path) {
            char *folder = heap_format("%.*s", (int)(kept - path), path), number[32];
            int length =
                snprintf(number, sizeof number, "folder%td/", shputi(scrubber->folders, folder, 0) + 1);
            put(scrubber, number, (size_t)length);
            free(folder);
        }
    }
    return append_scrubbed(scrubber, kept, scrubber->secrets, false);
}
