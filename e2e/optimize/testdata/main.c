// A program for the optimisers: static functions that share a name with each other and with a
// variable, a biased branch, an indirect call, and a path that runs only with RARE set.
// Usage: program ROUNDS [fork | wait | forever]. A round takes about a millisecond.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

unsigned other(unsigned x);
unsigned third(unsigned x);

static inline unsigned mix(unsigned x) {
  x ^= x >> 13;
  return x * 2654435761u + 1;
}

static KEEP unsigned helper(unsigned x) {
  for (int i = 0; i < 200; i++) {
    x = mix(x);
    if (x % 8 == 0)
      x /= third(x) | 1;
  }
  return x;
}

static KEEP unsigned even(unsigned x) { return x / 3 + 7; }
static KEEP unsigned odd(unsigned x) { return x * 5 + 11; }
unsigned (*volatile steps[])(unsigned) = {even, odd, odd, odd};

KEEP unsigned work(unsigned x, int rare) {
  for (int i = 0; i < 1000; i++) {
    x = helper(x) + other(x + i);
    x += steps[i % 4](x);
    for (int j = 0; j < 8; j++)
      x += x / (i + j + 1);
    if (rare) {
      for (int j = 0; j < rare; j++)
        x = x % (j + 3) + x * 9;
      x += helper(x) * other(x);
    }
  }
  return x;
}

KEEP unsigned run(int rounds, int rare) {
  unsigned x = 1;
  for (int i = 0; i < rounds; i++)
    x = work(x, rare) + i;
  return x;
}

int main(int argc, char **argv) {
  const char *mode = argc > 2 ? argv[2] : "";
  int rounds = atoi(argv[1]);
  if (!strcmp(mode, "fork") && fork() == 0)
    rounds *= 2;
  printf("%u READY\n", run(rounds, getenv("RARE") ? 1000 : 0));
  fflush(stdout);
  while (!strcmp(mode, "forever"))
    run(rounds, 0);
  if (!strcmp(mode, "wait"))
    pause();
  wait(NULL);
  return 0;
}
