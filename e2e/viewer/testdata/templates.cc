// Spins in a function whose name has hundreds of characters.
#include <map>
#include <string>
#include <vector>

template <class Rows> struct Table {
	[[gnu::noipa]] static void scan() {
		for (;;)
			asm volatile("");
	}
};

int main() { Table<std::map<std::string, std::vector<std::string>>>::scan(); }
