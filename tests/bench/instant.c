// An MCP server that answers at once, so that what hosting adds to a call stands out. Its tools are
// the JSON list in the header that it is compiled with.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools.h"

int main(void) {
    size_t room = 0;
    for (char *line = NULL; getline(&line, &room, stdin) > 0;) {
        const char *id = strstr(line, "\"id\":");
        if (!id) continue;
        printf("{\"jsonrpc\":\"2.0\",\"id\":%ld,\"result\":", atol(id + 5));
        if (strstr(line, "\"initialize\"")) {
            printf("{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{}},"
                   "\"serverInfo\":{\"name\":\"instant\",\"version\":\"1\"}}}\n");
        } else if (strstr(line, "\"tools/list\"")) {
            printf("{\"tools\":%s}}\n", TOOLS);
        } else {
            printf("{\"content\":[{\"type\":\"text\",\"text\":\"done\"}]}}\n");
        }
        fflush(stdout);
    }
}
