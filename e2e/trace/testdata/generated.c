// For a JIT to load. usage: generated N
// Calls its functions N times. With N of 0, it prints READY and reads each N from a line of its input.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define TRACED __attribute__((noinline))

static volatile long sink;

TRACED void zoo_leaf(long n) { sink = n; }

TRACED void zoo_middle(long n) {
	zoo_leaf(n);
	zoo_leaf(n);
	sink = 0;
}

TRACED void zoo_outer(long n) {
	zoo_middle(n);
	sink = 0;
}

void *work(void *n) {
	for (long i = 0; i < (long)n; i++)
		zoo_outer(i);
	return NULL;
}

// Half of the work is done on a new thread.
void *share(void *n) {
	pthread_t thread;
	pthread_create(&thread, NULL, work, (void *)((long)n / 2));
	work((void *)((long)n / 2));
	pthread_join(thread, NULL);
	return NULL;
}

void *serve(void *unused) {
	puts("READY");
	fflush(NULL);
	for (long n, round = 1; scanf("%ld", &n) == 1; round++) {
		share((void *)n);
		printf("DONE %ld\n", round);
		fflush(NULL);
	}
	return unused;
}

int main(int argc, char **argv) {
	long n = atol(argv[argc - 1]);
	pthread_t thread;
	pthread_create(&thread, NULL, n ? share : serve, (void *)n);
	return pthread_join(thread, NULL);
}
