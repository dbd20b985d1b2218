package xray

const headerSize = 32

// Mode is the part of XRay's runtime that wrote a log.
type Mode uint16

// The modes, with the numbers that a log's header gives them.
const (
	Basic Mode = iota
	FlightRecorder
)

const (
	basicVersion  = 3
	basicFunction = 0
	basicArgument = 1
)
