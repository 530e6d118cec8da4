package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/internal/runenv"
	"github.com/iwarp/iwarp/verbs/cm"
)

func init() { register(newRunCommand) }

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARGUMENT...]",
		Short: "Run an unmodified libibverbs program on the software RNIC",
		Long: `Run gives a program, and all that it starts, the RDMA device iwarp0. It then becomes that
program, so signals and the exit status are the program's own.

Each flag sets an environment variable, which does the same: --mpa-rev sets IWARP_MPA_REV.`,
		Example: `  iwarpd run -- ibv_devinfo
  iwarpd run -- rping -s -a 127.0.0.1 &
  iwarpd run --pcap rping.pcapng -- rping -c -a 127.0.0.1 -C 3 -v
  iwarpd run --check -- make test`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the program to run")
			}
			return nil
		},
		DisableFlagsInUseLine: true,
		RunE:                  runProgram,
	}
	addConnectFlags(cmd)
	addChoiceFlag(cmd, new(cm.TCP), "transport", runenv.Transports, "what carries the connections; both ends need the same")
	flags := cmd.Flags()
	flags.Duration("receive-wait", 0, "let a Send wait this long for a late receive, which iWARP hardware does not")
	flags.Duration("listen-wait", 0, "try a refused connection again for this long; hardware has 0 (default 100ms, or 2s to the last server)")
	flags.Duration("peer-timeout", cm.DefaultPeerTimeout, "give up on a peer that reads nothing for this long; raise it to use a debugger")
	flags.Bool("confirm", false, "complete a Send or Write only when the peer has placed it, as InfiniBand does")
	flags.Bool("check", false, "report send buffers changed while posted, regions deregistered in use, and leaks")
	flags.String("address", loopbackHost, "the `IP` address in the GID, where QPs without a connection manager listen")
	flags.Bool("quiet", false, "do not explain failures on standard error")
	flags.SetInterspersed(false)
	return cmd
}

func runProgram(cmd *cobra.Command, args []string) error {
	library, err := findLibrary()
	if err != nil {
		return err
	}
	program, err := exec.LookPath(args[0])
	if errors.Is(err, exec.ErrDot) { // PATH has ".", and the shell would obey it too
		err = nil
	}
	if err != nil {
		return fmt.Errorf("cannot run %q: %w", args[0], errors.Unwrap(err))
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		err = errors.Join(err, os.Setenv(runenv.Variable(flag.Name), flag.Value.String()))
	})
	settings, settingsErr := runenv.Parse(os.Getenv)
	if err := errors.Join(err, settingsErr); err != nil {
		return err
	}
	if err := errors.Join(preload(library), prepareRecording(cmd.Flags().Changed("pcap"))); err != nil {
		return err
	}
	if !settings.Quiet {
		if obstacle := preloadObstacle(program); obstacle != "" {
			cmd.PrintErrf("%s: warning: %q %s, so it cannot open the device; programs that it starts can\n", cmd.CommandPath(), args[0], obstacle)
		}
		// verbs/cabi/front/notice.c reads this.
		_ = os.Setenv("IWARP_RUN_NOTICE", fmt.Sprintf("%d:%s", os.Getpid(), filepath.Join(os.TempDir(), "iwarp-used-"+rand.Text())))
	}
	return fmt.Errorf("cannot run %q: %w", args[0], syscall.Exec(program, args, os.Environ()))
}

// findLibrary looks beside the executable, in the layouts of `make build` and of a package.
func findLibrary() (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("libibverbs programs run only on Linux")
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	lib := filepath.Join(filepath.Dir(self), "..", "lib")
	for _, folder := range []string{filepath.Join(lib, "iwarp"), lib} {
		library := filepath.Join(folder, "libiwarp.so")
		if _, err := os.Stat(library); err == nil {
			return library, nil
		}
	}
	return "", withHint(fmt.Errorf("the drop-in library libiwarp.so is neither in %s nor in its folder iwarp", lib),
		"it needs a C compiler and rdma-core's headers: apt install gcc libibverbs-dev librdmacm-dev\n"+
			"then run 'make build' in the source folder, and use the bin/iwarpd that it makes")
}

func preload(library string) error {
	// LD_PRELOAD has no way to quote its separators, but LD_LIBRARY_PATH takes a space.
	var err error
	switch folder, name := filepath.Split(library); {
	case strings.ContainsAny(folder, ":;"):
		return fmt.Errorf("the dynamic linker cannot load from %s, which has ':' or ';' in it; move iwarpd", folder)
	case strings.Contains(folder, " "):
		library, err = name, appendToVariable("LD_LIBRARY_PATH", folder)
	}
	// AddressSanitizer would refuse to run behind a preloaded library.
	return errors.Join(err, appendToVariable("LD_PRELOAD", library), appendToVariable("ASAN_OPTIONS", "verify_asan_link_order=0"))
}

func appendToVariable(name, item string) error {
	return os.Setenv(name, strings.TrimPrefix(os.Getenv(name)+":"+item, ":"))
}

// prepareRecording keeps the file's name valid when the program changes its folder. The processes
// continue a file that the variable names, so one that the flag names is first replaced here.
func prepareRecording(replace bool) error {
	path := os.Getenv(record.Variable)
	if path == "" {
		return nil
	}
	if replace {
		recorder, err := record.Open(path)
		if err != nil {
			return err
		}
		if err := recorder.Close(); err != nil {
			return err
		}
	}
	path, err := filepath.Abs(path)
	return errors.Join(err, os.Setenv(record.Variable, path))
}
