// usage: grow N
// N goroutines each recurse 200 deep, on stacks that grow as they do, and change threads on the way.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
)

//go:noinline
func descend(depth int) byte {
	var room [300]byte
	room[depth] = byte(depth)
	if depth%50 == 0 {
		runtime.Gosched()
	}
	if depth == 1 {
		return wide(depth) + survive()
	}
	return descend(depth-1) + room[depth/2]
}

// wide has the kind of stack check that large frames get.
//
//go:noinline
func wide(n int) byte {
	var room [1 << 16]byte
	room[n] = 1
	return room[n*2]
}

//go:noinline
func survive() (n byte) {
	defer func() { _ = recover() }()
	fail()
	return 1
}

//go:noinline
func fail() { panic("on purpose") }

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	var all sync.WaitGroup
	for range n {
		all.Go(func() { descend(200) })
	}
	all.Wait()
}
