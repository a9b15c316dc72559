// The static libraries of elfutils 0.192, as in Debian 13, lack their own wrappers of <search.h>. A tree
// starts with its root. gpumem reads symbols on one thread, and so needs none of its lock.
#include <search.h>
#include <stddef.h>

typedef int comparison(const void *a, const void *b);

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
    *root = NULL;
}

void *eu_tsearch(const void *key, void **root, comparison *compare)
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, comparison *compare)
{
    return tfind(key, root, compare);
}
