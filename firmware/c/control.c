/* Links the C library's own allocator without naming it. */

#define _GNU_SOURCE
#include <string.h>

char *copy;

int main(void) { copy = strdup("control"); }
