package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// output is a command's result file. It is opened before the work, so that a mistake shows at once,
// but what it holds is kept until there is something to replace that with.
type output struct {
	file    *os.File // nil for standard output
	stdout  io.Writer
	created bool
	done    bool
}

func openOutput(name string, stdout io.Writer) (*output, error) {
	if name == "-" {
		return &output{stdout: stdout}, nil
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	created := err == nil
	if errors.Is(err, fs.ErrExist) {
		file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o644)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %s (%w); give -o a file in a directory that you can write to", name, errors.Unwrap(err))
	}
	if created {
		giveToSudoer(file)
	}
	return &output{file: file, created: created}, nil
}

// giveToSudoer hands a new file to the user who ran sudo, if it is in a directory of theirs. They could
// replace it there anyway.
func giveToSudoer(file *os.File) {
	var directory unix.Stat_t
	path, _ := filepath.Split(file.Name())
	if unix.Stat(path+".", &directory) == nil && os.Getenv("SUDO_UID") == fmt.Sprint(directory.Uid) {
		_ = file.Chown(int(directory.Uid), int(directory.Gid)) // some file systems have no owners
	}
}

// fill writes the result, unless the output was abandoned.
func (o *output) fill(write func(io.Writer) error) error {
	if o.done {
		return nil
	}
	if o.file == nil {
		return write(o.stdout)
	}
	if info, err := o.file.Stat(); err == nil && info.Mode().IsRegular() { // not a pipe or a device
		if err := o.file.Truncate(0); err != nil {
			return err
		}
	}
	err := errors.Join(write(o.file), o.file.Close())
	o.done = err == nil
	return err
}

// abandon removes the file if it is new and has not been filled.
func (o *output) abandon() {
	if o.file != nil && !o.done {
		o.file.Close()
		if o.created {
			os.Remove(o.file.Name())
		}
	}
	o.done = true
}
