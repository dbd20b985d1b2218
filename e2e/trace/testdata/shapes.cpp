// usage: shapes SCENE N
// Calls functions a known number of times. With N of 0, it prints READY and reads each N from a line of its input.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <functional>
#include <map>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#ifdef __clang__
#define TRACED __attribute__((noinline))
#else
#define TRACED __attribute__((noipa))
#endif

static volatile long sink;
static std::jmp_buf landing;

namespace zoo {

TRACED void leaf(long n) { sink = n; }

TRACED void pause(long microseconds) {
	usleep(microseconds);
	sink = 0;
}

TRACED void thrower(long n) {
	if (n % 4 == 0)
		throw std::runtime_error("every fourth");
	leaf(n);
	sink = 0;
}

TRACED void passer(long n) {
	std::string needs_cleaning(40 + n % 2, 'x');
	thrower(n);
	sink = needs_cleaning[sink];
}

// GCC moves the handler, with a return of its own, to catcher.cold.
TRACED long catcher(long n) {
	try {
		passer(n);
	} catch (const std::exception &) {
		return -1;
	}
	return n;
}

TRACED long recurse(long depth) {
	if (depth > 1)
		sink = recurse(depth - 1);
	return depth;
}

TRACED void jumper(long n) {
	if (n % 2)
		std::longjmp(landing, 1);
	sink = n;
}

TRACED void quitter() { pthread_exit(nullptr); }

TRACED void overloaded(int n) { sink = n; }
TRACED void overloaded(double n) { sink = n + 1; }

} // namespace zoo

// Shapes that no flag makes every compiler produce.
extern "C" {
void asm_empty(), asm_loop(long turns), asm_maybe_tail(long n), asm_via_register(long n), asm_via_table(long n);
void asm_split(long n), asm_locked(long *), asm_data(), asm_unknown();
}
__asm__(R"(
	.pushsection .text
	.macro function name
	.globl \name
	.type \name, @function
\name:	.cfi_startproc
	.endm
	.macro done name
	.cfi_endproc
	.size \name, . - \name
	.endm

	function asm_empty
	ret
	done asm_empty

	function asm_loop
	dec %rdi
	jg asm_loop
	ret
	done asm_loop

	function asm_maybe_tail
	test $1, %dil
	jnz asm_empty
	ret
	done asm_maybe_tail

	function asm_via_register
	lea asm_empty(%rip), %r11
	jmp *%r11
	done asm_via_register

	# An odd n leaves through the table, and an even one stays.
	function asm_via_table
	and $1, %edi
	lea .Ltable(%rip), %rax
	mov 8(%rax,%rdi,8), %rdx
	jmp *8(%rax,%rdi,8)
.Lstay:	ret
	done asm_via_table

	function asm_split
	push %rbx
	.cfi_def_cfa_offset 16
	test $1, %dil
	jnz asm_split.cold
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	done asm_split

	function asm_locked
	lock incq (%rdi)
	xor %eax, %eax
	ret
	done asm_locked

	function asm_data
	mov .Lconstant(%rip), %eax
	ret
.Lconstant: .long 0xc3c3c3c3
	done asm_data

	function asm_unknown
	ret
	.byte 0x06
	done asm_unknown

	.type asm_split.cold, @function
asm_split.cold:
	.cfi_startproc
	.cfi_def_cfa_offset 16
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	done asm_split.cold

	.data
.Ltable: .quad 0, .Lstay, asm_empty
	.popsection
)");

static void repeat(long n, const std::function<void(long)> &f) {
	for (long i = 0; i < n; i++)
		f(i);
}

static void leaves(long n) { repeat(n, zoo::leaf); }

static void protect(void *function, int rights) {
	if (mprotect((void *)((unsigned long)function & -4096), 4096, rights))
		abort();
}

static void plugin(long n) {
	void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
	repeat(n, (void (*)(long))dlsym(library, "plugin_work"));
}

static const std::map<std::string, std::function<void(long)>> scenes = {
	{"leaves", leaves},
	{"throw", [](long n) { repeat(n, zoo::catcher); }},
	{"recurse", [](long n) { repeat(n, [](long) { zoo::recurse(200); }); }},
	{"pause", [](long n) { repeat(n, [](long i) { zoo::pause(i % 5 ? 1000 : 50000); }); }},
	{"longjmp", [](long n) { repeat(n, [](long i) { if (!setjmp(landing)) zoo::jumper(i); }); }},
	{"overloads", [](long n) { repeat(n, [](long) { zoo::overloaded(1), zoo::overloaded(1.0), zoo::overloaded(2.0); }); }},
	{"threads", [](long n) {
		std::vector<std::thread> threads;
		repeat(4, [&](long) { threads.emplace_back(leaves, n); });
		threads.emplace_back(zoo::quitter);
		for (auto &thread : threads)
			thread.join();
	}},
	{"fork", [](long n) {
		repeat(3, [n](long) { if (fork() == 0) leaves(n), _exit(0); });
		leaves(n);
		while (wait(nullptr) > 0) {}
	}},
	{"idle-child", [](long) {
		if (int pid = fork())
			printf("CHILD %d\n", pid);
		else
			for (;;)
				pause();
	}},
	{"assembly", [](long n) {
		repeat(n, [](long i) {
			asm_loop(5), asm_maybe_tail(i), asm_via_register(i), asm_via_table(i), asm_split(i), asm_locked(&i), asm_data(), asm_unknown();
		});
	}},
	{"plugin", plugin},
	{"again", [](long n) {
		leaves(n);
		if (n > 1) // from a thread that is not the main one
			std::thread([n] { execl("/proc/self/exe", "shapes", "again", std::to_string(n - 1).c_str(), nullptr); }).join();
	}},
	{"overwrite", [](long) {
		if (pwrite(open("/proc/self/mem", O_RDWR), "\xc3", 1, (off_t)asm_empty) != 1)
			abort();
	}},
	{"writable", [](long) { protect((void *)zoo::leaf, PROT_READ | PROT_WRITE | PROT_EXEC); }},
	{"patch", [](long) {
		protect((void *)asm_split, PROT_READ | PROT_WRITE | PROT_EXEC);
		((volatile char *)asm_split)[4] = 3;
		protect((void *)asm_split, PROT_READ | PROT_EXEC);
	}},
};

int main(int, char **argv) {
	setlinebuf(stdout);
	auto scene = scenes.at(argv[1]);
	if (long n = atol(argv[2])) {
		scene(n);
		return 0;
	}
	// The scene runs on a thread that is older than any trace.
	std::thread([&] {
		puts("READY");
		for (long n, round = 1; scanf("%ld", &n) == 1; round++) {
			scene(n);
			printf("DONE %ld\n", round);
		}
	}).join();
}
