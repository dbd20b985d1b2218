// A library, to be stripped, in which the cold parts of functions have no names.
#include <stdexcept>

[[gnu::noipa]] static void fail_if(bool bad) {
	if (bad)
		throw std::runtime_error("bad");
}

[[gnu::noipa, gnu::cold]] static long rarely(long n) { return n + 1; }

extern "C" long library_catcher(long n) {
	try {
		fail_if(n % 2);
	} catch (const std::exception &) {
		return rarely(n);
	}
	return n;
}

extern "C" void plugin_work(long n) { library_catcher(n); }

// This runs before the program's first instruction.
static long at_load = library_catcher(0);
