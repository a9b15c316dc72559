// What `watch` shows on a screen: every rank in a line, and one of them in full.
#pragma once

#include "cmd/watch/canvas.h"
#include "cmd/watch/watched.h"

// Zeroed at first. Until the user chooses a row, it is the one that most needs a look.
struct view {
    bool chose;
    int chosen, top;
};

void view_press(struct view *view, enum key key);
void view_draw(struct view *view, const struct watched *watched);
