#include "lib/containers.h"
#include "lib/size.h"
#include "report/render/json.h"
#include "trace/model/lines.h"

enum {
    MOST_MODULES = 50
};

static void add_label(cJSON *object, const struct catalog *catalog, const struct site *site, row_id label_id,
                      row_id shape_id)
{
    const struct label *label = &catalog->labels[label_id];
    json_text(object, "role", role_name(label->role));
    json_text(object, "module", label->module);
    json_text(object, "operator", label->operation);
    json_text(object, "shape", catalog->shapes[shape_id].sizes);
    json_text(object, "dtype", catalog->shapes[shape_id].type);
    json_text(object, "location", site_text(catalog, site).text);
}

static void add_tensor(cJSON *object, const struct catalog *catalog, const struct allocation *tensor)
{
    const struct label *label = &catalog->labels[tensor->label];
    json_text(object, "name",
              label->name     ? label->name
              : label->module ? label->module
                              : site_text(catalog, tensor->site).text);
    json_count(object, "bytes", tensor->size);
    add_label(object, catalog, tensor->site, tensor->label, tensor->shape);
}

static void add_holder(cJSON *object, const struct catalog *catalog, const struct holder_chain *holder)
{
    json_text(object, "name", holder->name);
    json_count(object, "bytes", holder->bytes);
    json_text(object, "kind", holder_kind_name(holder->kind));
    json_text(object, "scope", holder->scope);
    json_count(object, "tensors", holder->tensors);
    json_count(object, "shown_bytes", holder->shown_bytes);
    FOR_EACH (made, catalog->holder_sites) {
        if (made->holder == holder - catalog->holders) {
            add_label(object, catalog, &catalog->sites[made->site], made->label, made->shape);
            break;
        }
    }
}

void json_contents(cJSON *object, const struct catalog *catalog, const struct contents *contents)
{
    cJSON *roles = cJSON_AddObjectToObject(object, "roles");
    for (enum tensor_role role = 0; role < ROLE_COUNT; role++)
        json_count(roles, role_name(role), contents->roles[role]);
    cJSON_AddBoolToObject(object, "roles_inferred", contents->inferred);
    cJSON *modules = cJSON_AddArrayToObject(object, "modules");
    for (ptrdiff_t i = 0; i < MIN(arrlen(contents->modules), MOST_MODULES); i++) {
        cJSON *module = json_append_object(modules);
        json_text(module, "name", contents->modules[i].path);
        json_count(module, "bytes", contents->modules[i].bytes);
        json_text(module, "class", contents->modules[i].class);
    }
    cJSON *tensors = cJSON_AddArrayToObject(object, "tensors");
    FOR_EACH (tensor, contents->tensors)
        if (tensor->label || tensor->shape)
            add_tensor(json_append_object(tensors), catalog, tensor);
    cJSON *holders = cJSON_AddArrayToObject(object, "holders");
    FOR_EACH (holder, contents->holders)
        add_holder(json_append_object(holders), catalog, *holder);
}
