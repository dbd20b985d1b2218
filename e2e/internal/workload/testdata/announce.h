// The ways in which testjit tells profilers of its code.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A function begins with a `sub rsp` of PROLOGUE_SIZE bytes, and ends with an `add rsp` and a `ret`.
enum { PROLOGUE_SIZE = 7 };

struct function {
	char name[64];
	uint8_t *code;
	size_t size;
	uint32_t frame_size;
	const char *source;
	uint32_t line;
};

// Returns false if there is no such way.
bool choose_announcement(const char *way, const char *dump_directory);
void announce(const struct function *f);
