#include "trace/formats/trace/scrub.h"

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

bool package_is_public(const char *name)
{
    static const char *const packages[] = {"torch",        "torchvision",
                                           "torchaudio",   "triton",
                                           "nvidia",       "cuda",
                                           "cupy",         "cupyx",
                                           "cudf",         "rmm",
                                           "librmm",       "jax",
                                           "jaxlib",       "tensorflow",
                                           "numba",        "numpy",
                                           "transformers", "deepspeed",
                                           "vllm",         "accelerate",
                                           "lightning",    "pytorch_lightning",
                                           "peft",         "safetensors"};
    // Builds for one CUDA are named like cupy_cuda13x and rmm_cu13, and NVIDIA's own like nvidia_cublas.
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        const char *rest = text_starts(name, packages[i]) ? name + strlen(packages[i]) : NULL;
        if (rest &&
            (!*rest || strchr(SLASHES, *rest) || text_starts(rest, "_cu1") || text_starts(rest, "_cuda1")))
            return true;
    }
    return text_starts(name, "nvidia_");
}

// Where the path enters the folder of installed packages, or null.
static const char *packages_folder(const char *path)
{
    static const char *const roots[] = {"/site-packages/", "/dist-packages/", "\\site-packages\\"};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (strstr(path, roots[i]) && !strstr(strstr(path, roots[i]), ".."))
            return strstr(path, roots[i]);
    return NULL;
}

static void put_folder_number(struct scrubber *scrubber, const char *path, size_t length)
{
    char *folder = heap_format("%.*s", (int)length, path);
    char *number = heap_format("folder%td/", shputi(scrubber->folders, folder, 0) + 1);
    put(scrubber, number, strlen(number));
    free(number);
    free(folder);
}

const char *scrub_file(struct scrubber *scrubber, const char *path)
{
    if (!path)
        return NULL;
    ARRAY_CLEAR(scrubber->result);
    const char *packages = packages_folder(path), *name = path + strlen(path);
    size_t root = strlen("/site-packages/");
    if (packages && package_is_public(packages + root))
        return append_scrubbed(scrubber, packages, scrubber->secrets, false);
    if (packages)
        put(scrubber, packages, root);
    while (name > path && !strchr(SLASHES, name[-1]))
        name--;
    if (name > path)
        put_folder_number(scrubber, path, (size_t)(name - path));
    return append_scrubbed(scrubber, name, scrubber->secrets, false);
}
