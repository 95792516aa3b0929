/* The header defines the function through which the library sets errno. */
#include <tensorheap.h>
