#include "trace/store/resume_state.h"

#include <string.h>

#include "lib/size.h"
#include "lib/text.h"

// The text that each version's state starts with. What a released version keeps never changes.
static const char *const versions[] = {[1] = "0.1.0", [2] = "2"};

void serialize_bytes(struct resume_state *resume, void *bytes, size_t size)
{
    if (!size)
        return;
    if (!resume->loading) {
        memcpy(arraddnptr(resume->bytes, size), bytes, size);
    } else if (resume->damaged || size > arrlenu(resume->bytes) - resume->at) {
        resume->damaged = true;
        memset(bytes, 0, size);
    } else {
        memcpy(bytes, resume->bytes + resume->at, size);
        resume->at += size;
    }
}

size_t serialize_count(struct resume_state *resume, size_t count, size_t size_of_each)
{
    size_t size = size_of_each;
    SERIALIZE(resume, count);
    SERIALIZE(resume, size);
    if (resume->loading)
        resume->damaged |= size != size_of_each || count > (arrlenu(resume->bytes) - resume->at) / size;
    return resume->damaged ? 0 : count;
}

void serialize_text(struct resume_state *resume, const char **text)
{
    size_t size = serialize_count(resume, !resume->loading && *text ? strlen(*text) + 1 : 0, 1);
    if (!resume->loading) {
        serialize_bytes(resume, (char *)*text, size);
        return;
    }
    char *copy = heap_zeroed(size + 1, 1);
    serialize_bytes(resume, copy, size);
    *text = size ? catalog_text(resume->catalog, copy) : NULL;
    free(copy);
}

void serialize_version(struct resume_state *resume)
{
    resume->version = COUNT_OF(versions) - 1;
    const char *text = versions[resume->version];
    serialize_text(resume, &text);
    while (resume->version && !text_equal(text, versions[resume->version]))
        resume->version--;
    resume->damaged |= !resume->version;
}
