// A JIT for x86-64 that keeps its perf map to itself, and whose stacks hold all three kinds of code:
//
//   main -> tenant_jit (generated) -> read_zeros (native) -> the kernel
//
// It works for as many seconds of CPU time as its argument says. Without one it sleeps, as a pod's sandbox does.
// With a second argument it spins in generated and in native code instead, which then have samples of their own.
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int zeros;

static void read_zeros(void) {
	static char buffer[1 << 20];
	if (read(zeros, buffer, sizeof buffer) < 0)
		err(1, "read");
}

static const char tenant_jit[] = {
	0x48, 0x83, 0xec, 0x28, // sub rsp, 40
	0xff, 0xd7,             // call rdi
	0x48, 0x83, 0xc4, 0x28, // add rsp, 40
	0xc3,                   // ret
};

static const char tenant_spin[] = {
	0xb9, 0x00, 0x00, 0x01, 0x00, // mov ecx, 65536
	0xff, 0xc9,                   // dec ecx
	0x75, 0xfc,                   // jnz back
	0xff, 0xe7,                   // jmp rdi
};

static void count_natively(void) {
	for (volatile int left = 65536; left; left--)
		;
}

static void announce(const void *code, size_t size, const char *name) {
	char path[32];
	struct stat st;
	sprintf(path, "/tmp/perf-%d.map", getpid());
	int map = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	if (map < 0 || dprintf(map, "%lx %zx %s\n", (unsigned long)code, size, name) < 0 || fstat(map, &st))
		err(1, "%s", path);
	printf("READY %s uid=%d mode=%o\n", path, st.st_uid, st.st_mode & 0777);
	fflush(stdout);
}

int main(int argc, char **argv) {
	if (argc < 2)
		return pause();
	int spins = argc > 2;
	size_t size = spins ? sizeof tenant_spin : sizeof tenant_jit;
	void *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	zeros = open("/dev/zero", O_RDONLY);
	if (code == MAP_FAILED || zeros < 0)
		err(1, "set up");
	memcpy(code, spins ? tenant_spin : tenant_jit, size);
	announce(code, size, spins ? "tenant_spin" : "tenant_jit");

	for (clock_t end = atof(argv[1]) * CLOCKS_PER_SEC; clock() < end;)
		for (int i = 0; i < 100; i++)
			((void (*)(void (*)(void)))code)(spins ? count_natively : read_zeros);
	return 0;
}
