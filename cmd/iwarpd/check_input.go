package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/iwarp/iwarp/internal/text"
)

// longCapture is the size from which a file gets a progress bar.
const longCapture = 64 << 20

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// readCapture passes read the named file, or standard input for "-". Errors name the file.
func readCapture(cmd *cobra.Command, name string, progress bool, read func(io.Reader) error) error {
	if name == "-" {
		if isTerminal(cmd.InOrStdin()) {
			return errors.New("standard input is a terminal; pipe a capture in, as with 'tcpdump -U -w - |'")
		}
		return inFile("standard input", read(cmd.InOrStdin()))
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a folder; name the captures in it", name)
	case !progress || info.Size() < longCapture || !isTerminal(cmd.ErrOrStderr()):
		return inFile(name, read(file))
	}
	bar := progressbar.NewOptions64(info.Size(), progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetDescription(text.Safe(info.Name())), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	defer bar.Finish() //nolint:errcheck // a bar that cannot be cleared harms nothing
	return inFile(name, read(io.TeeReader(file, bar)))
}

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
