// A JIT for x86-64 whose right stacks are known. It generates jit_0 to jit_3, one at a time and all at
// one address, and calls jit_N only from caller_N. In a dump, jit_N is at line 100+N of generated.src.
//
//   --seconds=S      how much CPU time to run for
//   --announce=WAY   dump (the default), dump-unwind, map, renamed-map or none
//   --directory=DIR  where a dump goes
//   --swap=MS        replace the function after this much CPU time; by default jit_0 stays
//   --ids            add an instance's number to each name, as query engines do: jit_0:17
//   --name=TEXT      begin each name with this in place of jit
//   --source=FILE    claim that the lines are this file's
//   --cold=N         first announce N more functions, which never run
//   --fork           do the running in a child, which announces nothing
//
// The functions keep no frame pointer. They differ only in the size of their frames, far from the
// loop, and every spare stack slot holds a return address into decoy. So a walk with the rule of an
// earlier function still reaches main, but through decoy.
#include "announce.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { VARIANTS = 4, SLOT_SIZE = 256, PADDING = 96, ROUNDS = 1000000 };

// The sizes are a multiple of decoy's frame apart, and below that of the callers' frames.
static const uint32_t frame_sizes[VARIANTS] = {24, 200, 56, 120};

typedef void caller(void *function, long rounds);
extern caller caller_0, caller_1, caller_2, caller_3;
static caller *const callers[VARIANTS] = {caller_0, caller_1, caller_2, caller_3};

// A generated function gets the return address into decoy in rax, and its rounds in rsi.
__asm__(
	"	.intel_syntax noprefix\n"
	"	.pushsection .text\n"
	"	.macro function name, frame\n"
	"	.type \\name, @function\n"
	"\\name:	.cfi_startproc\n"
	"	sub rsp, \\frame\n"
	"	.cfi_def_cfa_offset \\frame + 8\n"
	"	mov rdx, rdi\n"
	"	lea rax, [rip + .Ldecoy_return]\n"
	"	mov rdi, rsp\n"
	"	mov ecx, \\frame / 8\n"
	"	rep stosq\n"
	"	call rdx\n"
	".L\\name\\()_return:\n"
	"	add rsp, \\frame\n"
	"	.cfi_def_cfa_offset 8\n"
	"	ret\n"
	"	.cfi_endproc\n"
	"	.size \\name, . - \\name\n"
	"	.endm\n"
	"	function decoy, 8\n"
	"	.irp n, 0, 1, 2, 3\n"
	"	function caller_\\n, 264\n"
	"	.endr\n"
	"	.popsection\n"
	"	.att_syntax\n");

static void emit(struct function *f, const char *opcode) {
	memcpy(f->code + f->size, opcode, strlen(opcode));
	f->size += strlen(opcode);
}

static void emit_with(struct function *f, const char *opcode, uint32_t operand) {
	emit(f, opcode);
	memcpy(f->code + f->size, &operand, sizeof operand);
	f->size += sizeof operand;
}

static void emit_padding(struct function *f) {
	for (int i = 0; i < PADDING; i++)
		emit(f, "\x90"); // nop
}

static const char *stem = "jit", *source = "generated.src";

static struct function generate(uint8_t *code, int variant) {
	struct function f = {.code = code, .frame_size = frame_sizes[variant], .source = source, .line = 100 + variant};
	emit_with(&f, "\x48\x81\xec", f.frame_size); // sub rsp, frame_size
	emit(&f, "\x48\x89\xe7");                    // mov rdi, rsp
	emit_with(&f, "\xb9", f.frame_size / 8);     // mov ecx, frame_size / 8
	emit(&f, "\xf3\x48\xab");                    // rep stosq
	emit_padding(&f);
	emit(&f, "\x48\xff\xce"); // loop: dec rsi
	emit(&f, "\x75\xfb");     // jnz loop
	emit_padding(&f);
	emit_with(&f, "\x48\x81\xc4", f.frame_size); // add rsp, frame_size
	emit(&f, "\xc3");                            // ret
	return f;
}

static void install(uint8_t *code, int instance, bool with_id) {
	struct function f = generate(code, instance % VARIANTS);
	snprintf(f.name, sizeof f.name, with_id ? "%s_%d:%d" : "%s_%d", stem, instance % VARIANTS, instance);
	announce(&f);
}

static double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

struct settings {
	double seconds, swap_seconds;
	const char *way, *directory;
	long cold;
	bool ids, fork;
};

static struct settings parse_flags(int argc, char **argv) {
	static const struct option options[] = {
		{"seconds", required_argument, NULL, 's'},
		{"announce", required_argument, NULL, 'a'},
		{"directory", required_argument, NULL, 'd'},
		{"swap", required_argument, NULL, 'w'},
		{"cold", required_argument, NULL, 'c'},
		{"name", required_argument, NULL, 'n'},
		{"source", required_argument, NULL, 'o'},
		{"ids", no_argument, NULL, 'i'},
		{"fork", no_argument, NULL, 'f'},
		{0},
	};
	struct settings s = {.seconds = 1, .way = "dump", .directory = "."};
	for (int flag; (flag = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		switch (flag) {
		case 's': s.seconds = atof(optarg); break;
		case 'a': s.way = optarg; break;
		case 'd': s.directory = optarg; break;
		case 'w': s.swap_seconds = atof(optarg) / 1000; break;
		case 'c': s.cold = atol(optarg); break;
		case 'n': stem = optarg; break;
		case 'o': source = optarg; break;
		case 'i': s.ids = true; break;
		case 'f': s.fork = true; break;
		default: exit(2);
		}
	}
	if (s.fork && s.swap_seconds)
		errx(2, "a child of --fork cannot --swap");
	return s;
}

int main(int argc, char **argv) {
	const struct settings s = parse_flags(argc, argv);
	if (!choose_announcement(s.way, s.directory))
		errx(2, "cannot announce by %s", s.way);
	uint8_t *code = mmap(NULL, (1 + s.cold) * SLOT_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (code == MAP_FAILED)
		err(1, "mmap");
	for (long i = 1; i <= s.cold; i++) {
		struct function f = generate(code + i * SLOT_SIZE, i % VARIANTS);
		sprintf(f.name, "cold_%ld", i);
		announce(&f);
	}

	int instance = 0;
	install(code, instance, s.ids);
	if (s.fork && fork() != 0) {
		int status;
		return wait(&status) < 0 || status != 0;
	}
	puts("READY");
	fflush(stdout);

	for (double now = cpu_seconds(), installed = now, end = now + s.seconds; now < end; now = cpu_seconds()) {
		if (s.swap_seconds && now - installed >= s.swap_seconds) {
			install(code, ++instance, s.ids);
			installed = now;
		}
		callers[instance % VARIANTS](code, ROUNDS);
	}
	return 0;
}
