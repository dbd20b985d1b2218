// A Go program with a hot function that is too large to be inlined without a profile.
package main

import (
	"fmt"
	"os"
	"strconv"
)

func scramble(x uint64) uint64 {
	x ^= x >> 33
	x *= 0xff51afd7ed558ccd
	x ^= x>>29 + x<<7
	x *= 0xc4ceb9fe1a85ec53
	x ^= x>>31 + x<<11
	x += x>>17 ^ x<<3
	x ^= x>>13 + x<<5
	x += x>>19 ^ x<<9
	x ^= x>>23 + x<<15
	x += x>>27 ^ x<<21
	x ^= x>>25 + x<<14
	x += x>>12 ^ x<<18
	x ^= x>>22 + x<<6
	x += x>>10 ^ x<<16
	return x
}

func loop(rounds int) (x uint64) {
	for i := range rounds * 100_000 {
		x = scramble(x + uint64(i))
	}
	return x
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	fmt.Println(loop(rounds), "READY")
}
