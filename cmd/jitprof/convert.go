package main

type convertCommand struct{}
