// Answers every request with the text of one file, so that what is left is the client's own time.
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

static char rest[1 << 24];

int main(int count, char **arguments) {
    FILE *file = count == 2 ? fopen(arguments[1], "r") : NULL;
    if (!file) return 1;
    size_t length = fread(rest, 1, sizeof rest, file), room = 0;
    for (char *line = NULL; getline(&line, &room, stdin) > 0;) {
        // A request starts with {"id":N and so does its reply.
        struct iovec reply[] = {{line, strcspn(line, ",")}, {rest, length}};
        if (writev(1, reply, 2) < 0) return 1;
    }
}
