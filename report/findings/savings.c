#include "report/findings/savings.h"

#include <ctype.h>
#include <string.h>

#include "report/findings/holders.h"

// The activations of a model's numbered layers, as `model.layers.3`, and of what comes after them.
struct activations {
    struct layer {
        char *key;
        uint64_t value;
    } * layers;
    uint64_t in_layers, in_loss;
    const struct allocation *logits;
};

// How much of a module's path names the outermost numbered module; 0 where there is none.
static size_t layer_length(const char *path)
{
    for (const char *name = path; name; name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL)
        if (isdigit((unsigned char)*name))
            return (size_t)(name - path) + strcspn(name, ".");
    return 0;
}

static struct activations activations_of(const struct catalog *catalog, const struct contents *contents)
{
    struct activations found = {0};
    sh_new_strdup(found.layers);
    FOR_EACH (module, contents->modules) {
        size_t length = layer_length(module->path);
        if (!length || !module->roles[ROLE_ACTIVATION])
            continue;
        char *layer = heap_format("%.*s", (int)length, module->path);
        uint64_t bytes = shget(found.layers, layer) + module->roles[ROLE_ACTIVATION];
        shput(found.layers, layer, bytes);
        found.in_layers += module->roles[ROLE_ACTIVATION];
        free(layer);
    }
    static const char *const losses[] = {"cross_entropy", "nll_loss", "log_softmax", NULL};
    FOR_EACH (tensor, contents->tensors) {
        if (text_has_any(catalog->labels[tensor->label].operation, losses)) {
            found.in_loss += tensor->size;
            found.logits = found.logits ? found.logits : tensor;
        }
    }
    return found;
}

static void add_saving(struct finding *finding, const char *word, uint64_t bytes, const char *how)
{
    FOR_EACH (fix, bytes >= MIB ? finding->fixes : NULL) {
        if (!text_has(*fix, word) || text_has(*fix, "; that saves"))
            continue;
        char *longer = heap_format("%s; that saves about %s%s", *fix, size_text(bytes).text, how);
        free(*fix);
        *fix = longer;
    }
}

static void say_labelled(const struct catalog *catalog, const struct contents *contents, uint64_t all,
                         struct finding *finding)
{
    struct activations found = activations_of(catalog, contents);
    uint64_t layers = shlenu(found.layers);
    // The backward pass still has one layer's activations at a time.
    if (layers > 1) {
        const char *first = found.layers->key, *number = strrchr(first, '.');
        char *how = heap_format(" in the %s layers %.*s*", count_text(layers).text,
                                number ? (int)(number + 1 - first) : 0, first);
        add_saving(finding, "checkpointing", found.in_layers - found.in_layers / layers, how);
        free(how);
    }
    if (found.logits && found.in_loss >= all / 6)
        FINDING_SAY(
            finding->fixes,
            "compute the loss over a few rows of the logits at a time, each under checkpointing: its tensors of %s take %s",
            catalog->shapes[found.logits->shape].sizes ? catalog->shapes[found.logits->shape].sizes
                                                       : "that size",
            size_text(found.in_loss).text);
    shfree(found.layers);
}

void say_savings(const struct finding_context *context, const struct part_total parts[PART_COUNT],
                 struct finding *finding)
{
    add_saving(finding, "foreach=False", parts[PART_OPTIMIZER_TEMPORARIES].bytes, "");
    add_saving(finding, "fused=True", parts[PART_OPTIMIZER_TEMPORARIES].bytes, "");
    add_saving(finding, "checkpoint on the host", parts[PART_CHECKPOINT].bytes, "");
    const struct contents *contents = failed_contents(context);
    if (!contents || !parts[PART_ACTIVATIONS].bytes)
        return;
    add_saving(finding, "no_grad", contents->roles[ROLE_ACTIVATION], "");
    say_labelled(context->catalog, contents, context->gpu->failing_step.live_bytes, finding);
}
