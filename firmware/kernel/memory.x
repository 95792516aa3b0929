/* The image has the first 2 MiB. The kernel gives the RAM above them to its heaps. */
MEMORY
{
  RAM : ORIGIN = 0x80000000, LENGTH = 2M
}

REGION_ALIAS("REGION_TEXT", RAM);
REGION_ALIAS("REGION_RODATA", RAM);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", RAM);

_max_hart_id = 3;
_hart_stack_size = 64K;
