#include "lib/progress.h"

struct progress_board *progress_board;

void progress_note(const char *doing, uint64_t done, uint64_t total)
{
    struct progress_board *board = progress_board;
    if (!board)
        return;
    board->passes = board->doing == doing ? board->passes + (done < board->done) : 1;
    board->doing = doing;
    board->done = done;
    board->total = total;
    board->notes++;
}
