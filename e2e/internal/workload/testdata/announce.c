#include "announce.h"

#include <elf.h>
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static enum { NONE, MAP, RENAMED_MAP, DUMP, DUMP_UNWIND, WAYS } way;
static const char *const way_names[WAYS] = {"none", "map", "renamed-map", "dump", "dump-unwind"};
static char path[PATH_MAX];
static FILE *file;

static FILE *create(const char *name) {
	FILE *created = fopen(name, "w+");
	if (!created)
		err(1, "%s", name);
	return created;
}

static void write_map_line(FILE *map, const struct function *f) {
	fprintf(map, "%lx %zx %s\n", (uintptr_t)f->code, f->size, f->name);
}

// The new map holds the live function alone.
static void replace_map(const struct function *f) {
	char draft_path[sizeof path + 4];
	sprintf(draft_path, "%s.new", path);
	FILE *draft = create(draft_path);
	write_map_line(draft, f);
	if (fclose(draft) || rename(draft_path, path))
		err(1, "%s", path);
}

static void put(const void *bytes, size_t size) { fwrite(bytes, 1, size, file); }
static void put32(uint32_t value) { put(&value, sizeof value); }
static void put64(uint64_t value) { put(&value, sizeof value); }

static void put_time(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	put64(now.tv_sec * 1000000000ull + now.tv_nsec);
}

static void begin_dump(void) {
	const uint32_t header[] = {0x4a695444, /* version */ 1, /* size */ 40, EM_X86_64, 0, getpid()};
	put(header, sizeof header);
	put_time();
	put64(0); // flags
	fflush(file);
	// Profilers find a dump by this mapping.
	if (mmap(NULL, getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
		err(1, "%s", path);
}

enum record { LOAD = 0, DEBUG_INFO = 2, UNWINDING_INFO = 4 };

static void begin_record(enum record kind, size_t body_size) {
	put32(kind);
	put32(16 + body_size);
	put_time();
}

static void write_line(const struct function *f) {
	const size_t source_size = strlen(f->source) + 1;
	begin_record(DEBUG_INFO, 32 + source_size);
	put64((uintptr_t)f->code);
	put64(1); // entries
	put64((uintptr_t)f->code);
	put32(f->line);
	put32(0); // discriminator
	put(f->source, source_size);
}

// The layout is perf's: .eh_frame as if it followed the code, then .eh_frame_hdr.
static void write_unwinding(const struct function *f) {
	enum { CIE_SIZE = 24, FDE_SIZE = 32, EH_FRAME_SIZE = CIE_SIZE + FDE_SIZE + 4, HDR_SIZE = 20 };
	enum { ADVANCE_LOC = 0x40, ADVANCE_LOC2 = 0x03, DEF_CFA = 0x0c, DEF_CFA_OFFSET = 0x0e, OFFSET = 0x80 };
	enum { RSP = 7, RIP = 16, PCREL_SDATA4 = 0x1b, UDATA4 = 0x03, DATAREL_SDATA4 = 0x3b };
	const int32_t code = -(int32_t)((f->size + 7) / 8 * 8); // from the start of .eh_frame
	const uint32_t cfa = f->frame_size + 8, body = f->size - 1 - PROLOGUE_SIZE;

	begin_record(UNWINDING_INFO, 24 + EH_FRAME_SIZE + HDR_SIZE);
	put64(EH_FRAME_SIZE + HDR_SIZE);
	put64(HDR_SIZE);
	put64(EH_FRAME_SIZE + HDR_SIZE);

	const uint8_t cie[CIE_SIZE - 8] = {1, 'z', 'R', 0, 1, /* -8 */ 0x78, RIP, 1, PCREL_SDATA4, DEF_CFA, RSP, 8, OFFSET | RIP, 1};
	put32(CIE_SIZE - 4);
	put32(0);
	put(cie, sizeof cie);

	const uint8_t rows[FDE_SIZE - 16] = {
		0, // no augmentation
		ADVANCE_LOC | PROLOGUE_SIZE, DEF_CFA_OFFSET, 0x80 | (cfa & 0x7f), cfa >> 7,
		ADVANCE_LOC2, body & 0xff, body >> 8, DEF_CFA_OFFSET, 8,
	};
	put32(FDE_SIZE - 4);
	put32(CIE_SIZE + 4);
	put32(code - (CIE_SIZE + 8));
	put32(f->size);
	put(rows, sizeof rows);
	put32(0); // the end of .eh_frame

	put((uint8_t[]){1, PCREL_SDATA4, UDATA4, DATAREL_SDATA4}, 4);
	put32(-(EH_FRAME_SIZE + 4));
	put32(1); // entries
	put32(code - EH_FRAME_SIZE);
	put32(CIE_SIZE - EH_FRAME_SIZE);
}

static void write_load(const struct function *f) {
	static uint64_t index;
	const size_t name_size = strlen(f->name) + 1;
	begin_record(LOAD, 40 + name_size + f->size);
	put32(getpid());
	put32(getpid()); // the thread
	put64((uintptr_t)f->code);
	put64((uintptr_t)f->code);
	put64(f->size);
	put64(index++);
	put(f->name, name_size);
	put(f->code, f->size);
}

bool choose_announcement(const char *name, const char *dump_directory) {
	while (way < WAYS && strcmp(name, way_names[way]))
		way++;
	if (way == DUMP || way == DUMP_UNWIND) {
		snprintf(path, sizeof path, "%s/jit-%d.dump", dump_directory, getpid());
		file = create(path);
		begin_dump();
	} else {
		snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
		if (way == MAP)
			file = create(path);
	}
	return way < WAYS;
}

void announce(const struct function *f) {
	if (way == RENAMED_MAP) {
		replace_map(f);
	} else if (way == MAP) {
		write_map_line(file, f);
	} else if (way != NONE) {
		write_line(f);
		if (way == DUMP_UNWIND)
			write_unwinding(f);
		write_load(f);
	}
	if (file && fflush(file))
		err(1, "%s", path);
}
