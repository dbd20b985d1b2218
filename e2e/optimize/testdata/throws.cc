// Calls that end in exceptions, a switch and recursion, for a library or a program.
#include <stdexcept>

#define KEEP __attribute__((noinline))

static KEEP int check(int x) {
  if (x % 7 == 0)
    throw std::runtime_error("seven");
  return x;
}

static KEEP int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

static KEEP int choose(int x) {
  switch (x % 6) {
  case 0: return check(x + 1) + 2;
  case 1: return fibonacci(x % 9) * 3;
  case 2: return check(x) - check(x + 2);
  case 3: return x / 5;
  case 4: return check(3 * x) ^ x;
  }
  return 0;
}

extern "C" unsigned other(unsigned x) {
  try {
    return choose(x % 1000) + check(x % 50);
  } catch (const std::exception &) {
    return fibonacci(3 + x % 2);
  }
}
