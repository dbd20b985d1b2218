// BOLT numbers this helper together with the functions of that name.
static const volatile unsigned helper[] = {3, 5, 7, 11};

unsigned third(unsigned x) { return helper[x >> 30]; }
