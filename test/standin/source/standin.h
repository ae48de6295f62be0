// What the stand-in libraries share. Variables named STANDIN_* steer them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char* text(const char* name) {
    char key[128];
    snprintf(key, sizeof key, "STANDIN_%s", name);
    return getenv(key);
}

static long setting(const char* name, long otherwise) { return text(name) ? atol(text(name)) : otherwise; }

// STANDIN_<function> is the error that it returns, "hang", "crash", or the path
// of a file: it then hangs while that exists.
static int fault(const char* function) {
    const char* what = text(function);
    if (!what) return 0;
    if (!strcmp(what, "crash")) abort();
    while (!strcmp(what, "hang") || (what[0] == '/' && !access(what, F_OK))) usleep(10000);
    return atoi(what);
}

// note adds a line to the file STANDIN_LOG.
[[maybe_unused]] static void note(const char* what, long value) {
    if (FILE* log = text("LOG") ? fopen(text("LOG"), "a") : nullptr) {
        fprintf(log, "%s %ld\n", what, value);
        fclose(log);
    }
}

[[maybe_unused]] static void device_name(char* name, unsigned size, int index) { snprintf(name, size, "NVIDIA Stand-in %d", index); }
