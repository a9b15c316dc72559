// A pool's settings as text, written as in PYTORCH_CUDA_ALLOC_CONF: KEY:VALUE,KEY:[A:1,B:2],...
#pragma once

struct settings_text {
    struct setting_item {
        const char *key;
        const char *value; // null where there is no colon
    } * items;             // a growing array, with no empty ones
    char *words;
};

// Spaces count for nothing, and null is no settings.
struct settings_text settings_text_split(const char *text);
void settings_text_free(struct settings_text *settings);
