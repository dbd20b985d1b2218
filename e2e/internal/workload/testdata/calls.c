// usage: calls SECONDS
// busy spins, partly in an inlined function, and calls into its own file and into the C library.
#include <stdlib.h>
#include <time.h>

static inline long mix(long value, long i) {
	return (value * 31) ^ (value >> 7) ^ i;
}

__attribute__((noinline, visibility("hidden"))) long helper(long value) {
	return value + rand();
}

__attribute__((noinline)) long busy(long value) {
	for (long i = 0; i < 1000000; i++)
		value = mix(value, i);
	srand(value);
	return helper(value) + 1;
}

int main(int argc, char **argv) {
	long value = 1;
	for (clock_t end = clock() + atof(argv[1]) * CLOCKS_PER_SEC; clock() < end;)
		value = busy(value);
	return value == 0;
}
