// usage: rewrite dump|map|none same|other DIRECTORY
// A JIT that generates first, and then second in its place, with the same code or with other code.
// For each N that it reads from its input, it calls the one N times, replaces it, and calls the other 7 times.
#include "announce.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static void generate(uint8_t *code, const char *name, uint8_t frame_size) {
	const uint8_t body[] = {0x48, 0x81, 0xec, frame_size, 0, 0, 0, 0x48, 0x81, 0xc4, frame_size, 0, 0, 0, 0xc3};
	struct function f = {.code = code, .size = sizeof(body), .frame_size = frame_size, .source = "rewrite.c"};
	memcpy(code, body, sizeof(body));
	strcpy(f.name, name);
	announce(&f);
}

static void call(uint8_t *code, long n) {
	while (n--)
		((void (*)(void))code)();
}

int main(int argc, char **argv) {
	uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	setlinebuf(stdout);
	choose_announcement(argv[1], argv[3]);
	generate(code, "first", 8);
	puts("READY");
	for (long n; scanf("%ld", &n) == 1;) {
		call(code, n);
		generate(code, "second", strcmp(argv[2], "same") ? 24 : 8);
		call(code, 7);
		puts("DONE 1");
	}
	return 0;
}
