#include "trace/model/lines.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "lib/array.h"
#include "lib/text.h"
#include "trace/model/ggml.h"
#include "trace/model/julia.h"

// From the least telling to the most.
enum frame_class {
    FRAME_NOBODY,  // the C and C++ libraries, which are at the bottom of every thread
    FRAME_RUNTIME, // the allocating framework, CUDA and the language itself
    FRAME_PACKAGE,
    FRAME_USER,
};

static bool installed(const char *path)
{
    static const char *const folders[] = {"/site-packages/", "/dist-packages/", "\\site-packages\\", NULL};
    return text_has_any(path, folders);
}

// The frame's own path, which is its binary's for native code, from the folder that a package was installed
// in under no telling name. Null where it is in none.
static const char *path_in_package(const struct frame *frame)
{
    const char *path = frame->module ? frame->module : frame->file;
    return frame->installed_in && text_starts(path, frame->installed_in) ? path + strlen(frame->installed_in)
                                                                         : NULL;
}

static enum frame_class python_class(const struct frame *frame)
{
    static const char *const packages[] = {"torch/",  "cupy/", "cupyx/",      "triton/", "jax/",
                                           "jaxlib/", "rmm/",  "tensorflow/", NULL};
    static const char *const folders[] = {"-packages/torch/",
                                          "-packages\\torch\\",
                                          "/pytorch/torch/",
                                          "-packages/cupy/",
                                          "-packages/cupyx/",
                                          "-packages/triton/",
                                          "-packages/jax/",
                                          "-packages/jaxlib/",
                                          "-packages/rmm/",
                                          "-packages/tensorflow/",
                                          "/gpumem_jax.py",
                                          "/torchinductor_",
                                          NULL};
    // Wherever they are installed. A bare /torch/ or /jax/ may well be a folder of the user's.
    static const char *const insides[] = {"/torch/_",
                                          "/torch/autograd/",
                                          "/torch/cuda/",
                                          "/torch/nn/",
                                          "/torch/optim/",
                                          "/cupy/_",
                                          "/cupy/cuda/",
                                          "/jax/_src/",
                                          "/rmm/rmm.py",
                                          "/rmm/allocators/",
                                          "/tensorflow/python/",
                                          "/__autograph_generated_",
                                          NULL};
    static const char *const generated[] = {"<frozen ", "<eval_with_key>", FRAMES_LEFT_OUT, NULL};
    static const char *const standard[] = {"/lib/python3", "/lib64/python3", NULL};
    if (!frame->file || text_has_any(frame->file, folders) || text_has_any(frame->file, insides) ||
        text_starts_any(frame->file, generated) || text_starts_any(path_in_package(frame), packages))
        return FRAME_RUNTIME;
    if (installed(frame->file) || frame->installed_in)
        return FRAME_PACKAGE;
    // The stub that pip writes for a package's command says nothing.
    const char *name = path_name(frame->file);
    bool stub = !strchr(name, '.') && name - frame->file >= 5 && text_starts(name - 5, "/bin/");
    return stub || text_has_any(frame->file, standard) ? FRAME_RUNTIME : FRAME_USER;
}

// A snapshot names no binaries, and a static program has these in its own.
static bool is_system(const struct frame *frame)
{
    static const char *const modules[] = {"libc.",    "libc-",   "libstdc++", "libc++", "libpthread",
                                          "libgcc_s", "libgomp", "ld-linux",  NULL};
    static const char *const sources[] = {"libstdc++-v3/", "/libgomp/", "/sysdeps/", "/nptl/", "/csu/", NULL};
    static const char *const functions[] = {"execute_native_thread_routine",
                                            "start_thread",
                                            "clone",
                                            "clone3",
                                            "__clone",
                                            "__clone3",
                                            "__libc_start_main",
                                            "__libc_start_call_main",
                                            "_start"};
    for (size_t i = 0; !frame->file && i < COUNT_OF(functions); i++)
        if (text_equal(frame->function, functions[i]))
            return true;
    return text_starts_any(path_name(frame->module), modules) || text_has_any(frame->file, sources);
}

static bool in_installed_binary(const struct frame *frame)
{
    return frame->installed_in || installed(frame->module) || text_starts(frame->module, "/usr/lib") ||
           text_starts(frame->module, "/lib");
}

// The static CUDA runtime lies in the user's binary, with no source.
static bool is_cuda_call(const struct frame *frame)
{
    return !frame->file && text_starts(frame->function, "cuda") && isupper((unsigned char)frame->function[4]);
}

static enum frame_class native_class(const struct frame *frame)
{
    static const char *const modules[] = {"libtorch",      "libc10",   "libcuda.", "libcudart", "libcupti",
                                          "libcublas",     "libcudnn", "libcufft", "libcurand", "libcusolver",
                                          "libcusparse",   "libnccl",  "libnv",    "libpython", "librmm.",
                                          "libtensorflow", NULL};
    // Code from headers and static libraries lies in the user's own binary.
    static const char *const functions[] = {
        "at::",     "c10::",     "torch::",          "std::",      "__gnu_cxx::",   "thrust::",   "cub::",
        "cuda::",   "cudart::",  "libcudart_static", "__cuda",     "__device_stub", "cudaMalloc", "cudaHost",
        "cudaFree", "cudaGraph", "cudaIpc",          "cudaLaunch", "rmm::",         NULL};
    static const char *const headers[] = {"/usr/include/",
                                          "/include/c++/",
                                          "/include/crt/",
                                          "/include/ATen/",
                                          "/include/c10/",
                                          "/include/torch/",
                                          "/cuda_runtime.h",
                                          "/include/rmm/",
                                          "/include/rapids/",
                                          "/include/cccl/",
                                          NULL};
    if (text_equal(frame->module, GENERATED_CODE))
        return FRAME_USER;
    if (is_system(frame) || frame_is_julias_core(frame))
        return FRAME_NOBODY;
    if (text_starts_any(path_name(frame->module), modules) || is_cuda_call(frame) || frame_is_ggmls(frame) ||
        text_starts_any(frame->function, functions) || text_has_any(frame->file, headers) ||
        (!frame->file && !*frame->module))
        return FRAME_RUNTIME;
    if (in_installed_binary(frame) || installed(frame->file) || frame_is_llamas(frame))
        return FRAME_PACKAGE;
    // A nameless frame may be in the static CUDA runtime, so a named one further out wins.
    return frame->function || frame->file ? FRAME_USER : FRAME_PACKAGE;
}

static enum frame_class class_of(const struct frame *frame)
{
    if (frame_is_julia(frame))
        return julia_frame_is_runtime(frame)   ? FRAME_RUNTIME
               : julia_path_in_packages(frame) ? FRAME_PACKAGE
                                               : FRAME_USER;
    return frame->module ? native_class(frame) : python_class(frame);
}

bool frame_is_runtime(const struct frame *frame)
{
    return class_of(frame) <= FRAME_RUNTIME;
}

bool frame_is_users(const struct frame *frame)
{
    return class_of(frame) == FRAME_USER;
}

bool frame_wants_lines(const struct frame *frame)
{
    return frame->module && !frame->file && !frame_is_runtime(frame) && !in_installed_binary(frame) &&
           !frame_is_llamas(frame) && !text_equal(frame->module, GENERATED_CODE);
}

static const struct library *library_of(const struct frame *frame)
{
    const struct library *library = frame->module ? library_of_file(frame->module) : NULL;
    // One that is linked statically shows only by its entry points, which come with no source.
    return library || !frame->module || frame->file ? library : library_of_symbol(frame->function);
}

row_id stack_library_entry(const struct catalog *catalog, row_id stack, const struct library **library)
{
    row_id outermost = 0;
    *library = NULL;
    for (; stack; stack = catalog->stacks[stack].caller) {
        const struct library *found = library_of(&catalog->frames[catalog->stacks[stack].frame]);
        if (found) {
            outermost = stack;
            *library = found;
        }
    }
    return outermost;
}

bool stack_has(const struct catalog *catalog, row_id stack, bool (*is)(const struct frame *))
{
    while (stack && !is(&catalog->frames[catalog->stacks[stack].frame]))
        stack = catalog->stacks[stack].caller;
    return stack;
}

static bool stack_names(const struct catalog *catalog, row_id stack,
                        bool (*names)(const struct frame *, const char *), const char *name)
{
    while (stack && !names(&catalog->frames[catalog->stacks[stack].frame], name))
        stack = catalog->stacks[stack].caller;
    return stack;
}

static bool is_in_module(const struct frame *frame, const char *module)
{
    return text_has(frame->module, module);
}

static bool is_in_function(const struct frame *frame, const char *function)
{
    return text_equal(frame->function, function);
}

bool stack_enters(const struct catalog *catalog, row_id stack, const char *module)
{
    return stack_names(catalog, stack, is_in_module, module);
}

bool stack_calls(const struct catalog *catalog, row_id stack, const char *function)
{
    return stack_names(catalog, stack, is_in_function, function);
}

static row_id choose(const struct catalog *catalog, row_id stack, enum frame_class beaten)
{
    const struct library *library;
    row_id entry = stack_library_entry(catalog, stack, &library);
    // A library that acts by itself, as at the exit, answers for it.
    row_id best = beaten == FRAME_NOBODY ? catalog->stacks[entry].frame : 0;
    if (entry && catalog->stacks[entry].caller)
        stack = catalog->stacks[entry].caller;
    bool launches = false;
    for (; stack && beaten != FRAME_USER; stack = catalog->stacks[stack].caller) {
        row_id id = catalog->stacks[stack].frame;
        const struct frame *frame = &catalog->frames[id];
        enum frame_class class = class_of(frame);
        // nvcc gives a kernel a host function of its own name and line, which calls the stub.
        class = launches ? FRAME_RUNTIME : class;
        launches = text_has(frame->function, "__device_stub");
        if (class > beaten) {
            best = id;
            beaten = class;
        }
    }
    return best;
}

bool site_is_python(const struct site *site)
{
    return site->stack || site->forward_stack;
}

row_id site_stack(const struct site *site)
{
    return site->forward_stack ? site->forward_stack : site->stack ? site->stack : site->native_stack;
}

row_id line_choose(const struct catalog *catalog, const struct site *site)
{
    return choose(catalog, site_stack(site),
                  site->backward && !site->forward_stack ? FRAME_PACKAGE : FRAME_NOBODY);
}

row_id line_amend(const struct catalog *catalog, const struct site *site)
{
    const struct frame *frame = &catalog->frames[site->line];
    return frame->module && frame_is_runtime(frame) ? line_choose(catalog, site) : site->line;
}

static bool frame_tells(const struct frame *frame)
{
    // The parts of a framework that take memory for purposes of their own.
    static const char *const parts[] = {"/torch/optim/",
                                        "/torch/serialization.py",
                                        "/torch/nn/utils/",
                                        "/torch/amp/grad_scaler.py",
                                        "/torch/distributed/",
                                        "/torch/utils/data/",
                                        "/torch/_inductor/cudagraph_trees.py",
                                        "/cupy/fft/",
                                        "/cupy/linalg/",
                                        "/cupyx/scipy/",
                                        NULL};
    return frame->file && (class_of(frame) == FRAME_PACKAGE || text_has_any(frame->file, parts));
}

row_id frame_explaining(const struct catalog *catalog, const struct site *site)
{
    for (row_id stack = site_stack(site); stack && site->line; stack = catalog->stacks[stack].caller) {
        row_id id = catalog->stacks[stack].frame;
        if (id == site->line)
            break;
        if (frame_tells(&catalog->frames[id]))
            return id;
    }
    return 0;
}

static const char *shortened(const struct frame *frame)
{
    const char *path = frame->file;
    if (!frame->module && path_in_package(frame))
        return path_in_package(frame);
    if (julia_path_in_packages(frame))
        return julia_path_in_packages(frame);
    const char *package = strstr(path, "-packages/");
    if (package)
        return package + strlen("-packages/");
    char folder[PATH_MAX];
    bool under = getcwd(folder, sizeof folder) && text_starts(path, folder) && path[strlen(folder)] == '/';
    path += under ? strlen(folder) + 1 : 0;
    // What is too long loses its start: the file's name matters most.
    while (strlen(path) > 256 && strchr(path + 1, '/'))
        path = strchr(path + 1, '/');
    return path;
}

struct line_text line_text(const struct catalog *catalog, row_id line, bool backward)
{
    const struct frame *frame = &catalog->frames[line];
    struct line_text result = {""};
    if (frame->file)
        text_append(result.text, sizeof result.text, "%s:%" PRId64, shortened(frame), frame->line);
    else if (frame_is_only_a_name(frame))
        text_append(result.text, sizeof result.text, "%s", frame->function);
    else if (frame->module)
        text_append(result.text, sizeof result.text, "%s+0x%" PRIx64, path_name(frame->module),
                    frame->offset);
    else
        return backward ? (struct line_text){"backward pass"} : (struct line_text){"unknown line"};
    text_append(result.text, sizeof result.text, "%s", backward ? " (backward)" : "");
    text_clean(result.text);
    return result;
}

struct line_text line_explained(const struct catalog *catalog, row_id line, bool backward, row_id frame,
                                const char *share)
{
    struct line_text result = line_text(catalog, line, backward && !frame);
    if (frame)
        text_append(result.text, sizeof result.text, " (%s%s%sin %s)", backward ? "backward, " : "",
                    share ? share : "", share ? " " : "", line_text(catalog, frame, false).text);
    return result;
}

struct line_text site_text(const struct catalog *catalog, const struct site *site)
{
    return site ? line_explained(catalog, site->line, site->backward, frame_explaining(catalog, site), NULL)
                : line_text(catalog, 0, false);
}

struct line_text site_suffix(const struct catalog *catalog, const struct site *site)
{
    struct line_text place = {""};
    if (site->line || site->backward)
        text_append(place.text, sizeof place.text, " at %s", site_text(catalog, site).text);
    return place;
}

const char *site_action(const struct site *site)
{
    return site->entry ? site->entry : site->call ? site->call : "a request";
}
