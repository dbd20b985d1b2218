// Package optimize tests jitprof's profiles with the optimisers that read them, and BOLT's output as a
// target. With the build tag bench, it measures what the profiles gain on SQLite.
package optimize
