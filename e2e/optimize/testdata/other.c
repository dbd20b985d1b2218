static __attribute__((noinline)) unsigned helper(unsigned x) {
  for (int i = 0; i < 100; i++)
    x = (x ^ x >> 7) * 40503 + i;
  return x;
}

unsigned other(unsigned x) { return helper(x) + 1; }
