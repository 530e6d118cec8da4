package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const loopback = "127.0.0.1"

// command is a program and its arguments, in which PORT stands for the server's port.
type command []string

func words(format string, args ...any) command { return strings.Fields(fmt.Sprintf(format, args...)) }

func (c command) prepare(ctx context.Context, port string) *exec.Cmd {
	args := make([]string, len(c)-1)
	for i, arg := range c[1:] {
		args[i] = strings.ReplaceAll(arg, "PORT", port)
	}
	cmd := exec.CommandContext(ctx, c[0], args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = time.Second
	return cmd
}

// output runs the command, and returns what it printed on standard output.
func (c command) output(ctx context.Context, port string) ([]byte, error) {
	out, err := c.prepare(ctx, port).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s%s", c[0], err, exit.Stderr, out)
	}
	return out, err
}

// against runs a client against a server of its own, and returns the client's output.
func against(ctx context.Context, server, client command) ([]byte, error) {
	probe, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	port := probe.Addr().(*net.TCPAddr).Port
	probe.Close()

	serving, stop := context.WithCancel(ctx)
	defer stop()
	cmd := server.prepare(serving, strconv.Itoa(port))
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &said, &said
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	defer func() { stop(); <-exited }()
	for !listening(cmd.Process.Pid, port) {
		select {
		case <-exited:
			return nil, fmt.Errorf("%s ended before it listened: %s", server[0], &said)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return client.output(ctx, strconv.Itoa(port))
}

// listening asks the kernel, because most of these servers take only one connection.
func listening(pid, port int) bool {
	open := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0[7A] | 10 +\d+ +%d `, port, port)) // the second is SCTP's form
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6", "sctp/eps"} {
		if sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)); open.Match(sockets) {
			return true
		}
	}
	return false
}

// figure runs a client against a server, and finds a number in its output: pattern's group.
func figure(server, client command, pattern string, scale float64) func(context.Context) (float64, error) {
	return func(ctx context.Context) (float64, error) {
		out, err := against(ctx, server, client)
		if err != nil {
			return 0, err
		}
		return find(out, pattern, scale)
	}
}

func find(out []byte, pattern string, scale float64) (float64, error) {
	matches := regexp.MustCompile(pattern).FindAllSubmatch(out, -1)
	if matches == nil {
		return 0, fmt.Errorf("nothing matches %s in: %s", pattern, out)
	}
	value, err := strconv.ParseFloat(string(matches[len(matches)-1][1]), 64)
	return value * scale, err
}
