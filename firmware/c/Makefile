# C programs on the heap, each built with newlib-nano and with picolibc, and run in QEMU.
#
#   mixed    main.c and this directory's Rust, which exports its heap with export_malloc!
#   library  the tests of the static library in c/, with no Rust of their own
#   control  has the C library's allocator, which the check for one must find

CARGO_TARGET_DIR ?= $(abspath ../target)
export CARGO_TARGET_DIR
RUST := $(CARGO_TARGET_DIR)/thumbv7m-none-eabi/release
OUT := $(CARGO_TARGET_DIR)/c-images
LIBRARY := ../../c

CC := arm-none-eabi-gcc
CFLAGS := -mcpu=cortex-m3 -mthumb -std=c11 -O2 -Wall -Wextra -Werror -fno-builtin \
	-I$(LIBRARY)/include -I$(LIBRARY)/tests
LDFLAGS = -Wl,--gc-sections,-z,noexecstack,--fatal-warnings,-Map=$@.map

newlib := --specs=nano.specs --specs=rdimon.specs reset.c -Wl,-u,vectors,--section-start=.vectors=0
picolibc := --specs=picolibc.specs --oslib=semihost --crt0=semihost \
	-Wl,--defsym=__flash=0,--defsym=__flash_size=1M,--defsym=__ram=0x20000000,--defsym=__ram_size=1M \
	-Wl,--defsym=__stack_size=8K

QEMU := timeout 120 qemu-system-arm -machine mps2-an385 -icount shift=7,sleep=off -display none \
	-serial none -monitor none -semihosting-config enable=on,target=native -kernel

# In a link map, a member of the C library that belongs to its allocator.
ALLOCATOR := '/lib[cg](_nano)?\.a\([^)]*(alloc|malign|freer|mall|msize|mstats|mtrim)'

LIBCS := newlib picolibc
IMAGES := $(foreach libc,$(LIBCS),mixed-$(libc) library-$(libc))

.PHONY: test rust $(IMAGES) $(LIBCS:%=control-%)
test: $(IMAGES) $(LIBCS:%=control-%)

$(IMAGES): %: $(OUT)/%.elf
	! grep -E $(ALLOCATOR) $<.map
	$(QEMU) $< </dev/null 2>&1 | tee $<.log
	grep -qx passed $<.log

$(LIBCS:%=control-%): %: $(OUT)/%.elf
	grep -qE $(ALLOCATOR) $<.map

rust:
	cargo build --quiet --locked --release
	cargo build --quiet --locked --release --manifest-path $(LIBRARY)/Cargo.toml
	mkdir -p $(OUT)

$(OUT)/mixed-%.elf: rust
	$(CC) $(CFLAGS) $(LDFLAGS) $($*) -o $@ main.c $(LIBRARY)/tests/rules.c $(RUST)/libc_image.a

$(OUT)/library-%.elf: rust
	$(CC) $(CFLAGS) $(LDFLAGS) $($*) -o $@ $(LIBRARY)/tests/library.c $(LIBRARY)/tests/rules.c \
		$(RUST)/libtensorheap_c.a

$(OUT)/control-%.elf: rust
	$(CC) $(CFLAGS) $(LDFLAGS) $($*) -o $@ control.c
