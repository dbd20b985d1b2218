// Package doctor tests what a newcomer meets first: jitprof doctor and its remedies, completion in
// real shells, and the sample code of the page for a JIT's author.
package doctor
